# A variable that is left null takes the default in ../template.yaml.

variable "name" {
  description = "The stack's name."
  type        = string
  default     = "gpusweep"
}

variable "tags" {
  description = "Tags for the stack and its resources."
  type        = map(string)
  default     = {}
}

variable "code_bucket" {
  description = "The bucket, in the provider's region, that holds the zip from `make lambda`. The module uploads the template to it."
  type        = string
}

variable "code_key" {
  description = "The zip's key. Give each build a new one."
  type        = string
}

variable "architecture" {
  description = "What the zip was built for: x86_64 or arm64."
  type        = string
  default     = null
}

variable "policy" {
  description = "ssm:/NAME or s3://BUCKET/KEY. Without one, it runs the built-in audit."
  type        = string
  default     = null
}

variable "apply" {
  description = "Lets sweeps warn and act, and gives the role the permissions for that."
  type        = bool
  default     = null
}

variable "checkpoint_buckets" {
  description = "The ARNs of the buckets that the policy's checkpoint rules name."
  type        = list(string)
  default     = null
}

variable "kms_keys" {
  description = "The ARNs of your own keys that encrypt disks, their copies, endpoints, checkpoints, the policy, Slack's secrets or Prometheus tokens."
  type        = list(string)
  default     = null
}

variable "tag_keys" {
  description = "The keys of the policy's set_tags. Without this list, the role may write any tag."
  type        = list(string)
  default     = null
}

variable "slack_webhook_parameter" {
  description = "The name of the SSM SecureString that holds the webhook's URL."
  type        = string
  default     = null
}

variable "slack_teams_path" {
  description = "The SSM path under which the policy's notify.teams keeps its webhooks."
  type        = string
  default     = null
}

variable "slack_bot_token_parameter" {
  description = "The name of the SecureString that holds the bot token, for direct messages."
  type        = string
  default     = null
}

variable "slack_signing_secret_parameter" {
  description = "The name of the SecureString that holds the signing secret. It switches the buttons on."
  type        = string
  default     = null
}

variable "buttons_concurrency" {
  description = "How many requests the buttons' URL serves at once. 0 sets no limit, which an account whose Lambda quota is under 105 needs."
  type        = number
  default     = null
}

variable "many_accounts" {
  description = "Sweeps the policy's accounts, with one invocation for each account and region."
  type        = bool
  default     = null
}

variable "member_role" {
  description = "The RoleName that member.yaml was given."
  type        = string
  default     = null
}

variable "retention_days" {
  description = "How long logs and reports are kept."
  type        = number
  default     = null
}

variable "grid_intensity" {
  description = "s3://BUCKET/KEY of a CSV of the grid's carbon intensity by the hour."
  type        = string
  default     = null
}

variable "alarm_topic" {
  description = "The ARN of an SNS topic that the alarms tell."
  type        = string
  default     = null
}

variable "prometheus_workspaces" {
  description = "The ARNs of the Managed Prometheus workspaces in the policy's metrics.prometheus and clusters."
  type        = list(string)
  default     = null
}

variable "prometheus_tokens" {
  description = "The ARNs of the SecureStrings that the policy's metrics.prometheus and clusters name as tokens."
  type        = list(string)
  default     = null
}

variable "subnet_ids" {
  description = "Private subnets for the sweep, from which it can reach a private Prometheus or cluster, AWS and Slack."
  type        = list(string)
  default     = null
}

variable "security_group_ids" {
  description = "The sweep's security groups in those subnets."
  type        = list(string)
  default     = null
}

variable "install_agent" {
  description = "true installs gpusweep-agent on instances tagged gpusweep-agent=true, and \"remove\" takes it off them."
  type        = string
  default     = null
}

variable "agent_archive" {
  description = "The archive from `make agent`, as https://s3.REGION.amazonaws.com/BUCKET/FOLDER/gpusweep-agent.tar.gz."
  type        = string
  default     = null
}

variable "agent_sha256" {
  description = "The archive's SHA-256 checksum."
  type        = string
  default     = null
}

variable "agent_regions" {
  description = "The regions in which the agent is installed, none of them opt-in. Without this list, the provider's."
  type        = list(string)
  default     = null
}

variable "agent_roles" {
  description = "The names of the instances' roles, which are given the permission to download the agent and to publish."
  type        = list(string)
  default     = null
}

variable "agent_readers" {
  description = "An organization's id, or accounts' ids, that may download the archive. Its bucket must have no policy."
  type        = list(string)
  default     = null
}

variable "ask_hosts" {
  description = "With apply, lets the role send instances the document gpusweep-before-stop-v1. Rules with before_stop, or local_disk save or discard-caches, need it."
  type        = bool
  default     = null
}

variable "save_to" {
  description = "The policy's save_to folders, as s3://BUCKET/FOLDER/. With install_agent, each instance may use its own part of them."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for address in var.save_to : can(regex("^s3://[a-z0-9.-]+(/[\\w./-]*)?$", address))])
    error_message = "Each must be s3://BUCKET/FOLDER/."
  }
}
