"""The stand-ins keep AWS's and Slack's rules. Other tests prove nothing if they are laxer."""
