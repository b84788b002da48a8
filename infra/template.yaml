AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  gpusweep, on a schedule: finds GPUs and ML storage that are paid for and not used.
  It starts as a dry run, in which its role cannot change anything that it sweeps.

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: { default: Code }
        Parameters: [CodeBucket, CodeKey, Architecture]
      - Label: { default: What it may do }
        Parameters: [Policy, Apply, CheckpointBuckets, KmsKeys, TagKeys]
      - Label: { default: Slack }
        Parameters:
          - SlackWebhookParameter
          - SlackTeamsPath
          - SlackBotTokenParameter
          - SlackSigningSecretParameter
          - ButtonsConcurrency
      - Label: { default: Many accounts }
        Parameters: [ManyAccounts, MemberRole, MemberStackSet]
      - Label: { default: Prometheus }
        Parameters: [PrometheusWorkspaces, PrometheusTokens, SubnetIds, SecurityGroupIds]
      - Label: { default: The agent }
        Parameters: [InstallAgent, AgentArchive, AgentSha256, AgentRegions, AgentRoles, AgentReaders]
      - Label: { default: Before a stop }
        Parameters: [AskHosts, SaveFolders, SaveBuckets, SavePrefixes]
      - Label: { default: Reports and alarms }
        Parameters: [RetentionDays, GridIntensity, AlarmTopic]

Parameters:
  CodeBucket:
    Type: String
    Description: The bucket, in this region, that holds the function's zip.
    MinLength: 3
  CodeKey:
    Type: String
    Description: The zip's key. Give each build a new one, or CloudFormation sees no change.
    MinLength: 1
  Architecture:
    Type: String
    Description: What the zip was built for.
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  Policy:
    Type: String
    Description: ssm:/NAME or s3://BUCKET/KEY. Blank runs the built-in audit, which only reports.
    Default: ""
    AllowedPattern: ^(|ssm:/[\w./-]+|s3://[a-z0-9.-]+/[^*?]+)$
    ConstraintDescription: must be blank, ssm:/NAME or s3://BUCKET/KEY
  SlackWebhookParameter:
    Type: String
    Description: The name of the SSM SecureString that holds the webhook's URL. Blank means no Slack.
    Default: ""
    AllowedPattern: ^(|/[\w./-]+)$
    ConstraintDescription: must be blank or a parameter's name, such as /gpusweep/slack-webhook, and never the URL
  SlackTeamsPath:
    Type: String
    Description: The SSM path under which the policy's notify.teams keeps its webhooks. The role can read all of it.
    Default: /gpusweep/slack
    AllowedPattern: ^(/[\w.-]+)+$
    ConstraintDescription: must be a path with no slash at its end, such as /gpusweep/slack
  SlackBotTokenParameter:
    Type: String
    Description: The name of the SecureString that holds the bot token. Blank means no direct messages.
    Default: ""
    AllowedPattern: ^(|/[\w./-]+)$
    ConstraintDescription: must be blank or a parameter's name, such as /gpusweep/slack-bot-token, and never the token
  SlackSigningSecretParameter:
    Type: String
    Description: The name of the SecureString that holds the signing secret. Blank means no buttons, and no URL.
    Default: ""
    AllowedPattern: ^(|/[\w./-]+)$
    ConstraintDescription: must be blank or a parameter's name, such as /gpusweep/slack-signing-secret, and never the secret
  ButtonsConcurrency:
    Type: Number
    Description: How many requests the buttons' URL serves at once. 0 sets no limit, for an account with no concurrency to reserve.
    Default: 5
    MinValue: 0
  CheckpointBuckets:
    Type: CommaDelimitedList
    Description: The ARNs of the buckets that the policy's checkpoint rules name. The role can touch no others.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:s3:::[a-z0-9.-]+)$
    ConstraintDescription: must be blank, or buckets' ARNs such as arn:aws:s3:::ml-runs
  KmsKeys:
    Type: CommaDelimitedList
    Description: The ARNs of your own keys that encrypt disks, their copies, endpoints, checkpoints, the policy, Slack's secrets or Prometheus tokens.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+)$
    ConstraintDescription: must be blank, or keys' ARNs
  TagKeys:
    Type: CommaDelimitedList
    Description: The keys of the policy's set_tags, which the role may write beside gpusweep:status. * allows any.
    Default: "*"
  Apply:
    Type: String
    Description: true lets sweeps warn and act, and gives the role the permissions for that.
    Default: "false"
    AllowedValues: ["false", "true"]
  RetentionDays:
    Type: Number
    Description: How long logs and reports are kept. The history that undo reads is kept for good.
    Default: 90
    AllowedValues: [14, 30, 60, 90, 180, 365]
  ManyAccounts:
    Type: String
    Description: true lets the role assume the members' role, and sweeps each account and region in its own invocation.
    Default: "false"
    AllowedValues: ["false", "true"]
  MemberRole:
    Type: String
    Description: The RoleName that member.yaml was given. It takes the place of the policy's.
    Default: gpusweep-member
    AllowedPattern: ^[\w+=.@-]{1,55}$
    ConstraintDescription: must be a role's name, of at most 55 characters
  MemberStackSet:
    Type: String
    Description: The StackSet of member.yaml that `gpusweep deploy` makes, and keeps in step with this stack. Blank leaves the members' role to you.
    Default: ""
    AllowedPattern: ^(|[A-Za-z][A-Za-z0-9-]{0,127})$
    ConstraintDescription: must be blank, or a StackSet's name
  GridIntensity:
    Type: String
    Description: s3://BUCKET/KEY of a CSV of the grid's carbon intensity by the hour. Blank names no cleanest hours.
    Default: ""
    AllowedPattern: ^(|s3://[a-z0-9.-]+/[^*?]+)$
    ConstraintDescription: must be blank or s3://BUCKET/KEY
  AlarmTopic:
    Type: String
    Description: The ARN of an SNS topic that the alarms tell. Blank tells nobody.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]+)$
    ConstraintDescription: must be blank, or a topic's ARN
  PrometheusWorkspaces:
    Type: CommaDelimitedList
    Description: The ARNs of the Managed Prometheus workspaces in the policy's metrics.prometheus and clusters. The role can query no others.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:aps:[a-z0-9-]+:\d{12}:workspace/[\w.-]+)$
    ConstraintDescription: must be blank, or workspaces' ARNs
  PrometheusTokens:
    Type: CommaDelimitedList
    Description: The ARNs of the SecureStrings, in this region, that the policy's metrics.prometheus and clusters name as tokens.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:ssm:[a-z0-9-]+:\d{12}:parameter/[\w./-]+)$
    ConstraintDescription: must be blank or parameters' ARNs, and never a token
  SubnetIds:
    Type: CommaDelimitedList
    Description: Private subnets for the sweep, from which it can reach a private Prometheus or cluster, AWS and Slack. Blank means no VPC.
    Default: ""
    AllowedPattern: ^(|subnet-[0-9a-f]+)$
    ConstraintDescription: must be blank, or subnets' ids
  SecurityGroupIds:
    Type: CommaDelimitedList
    Description: The sweep's security groups in those subnets.
    Default: ""
    AllowedPattern: ^(|sg-[0-9a-f]+)$
    ConstraintDescription: must be blank, or security groups' ids
  InstallAgent:
    Type: String
    Description: true installs gpusweep-agent on instances tagged gpusweep-agent=true. remove takes it off them. false leaves them alone.
    Default: "false"
    AllowedValues: ["false", "true", remove]
  AgentArchive:
    Type: String
    Description: The agent's archive, in a bucket of this account and region, as https://s3.REGION.amazonaws.com/BUCKET/FOLDER/gpusweep-agent.tar.gz.
    Default: ""
    AllowedPattern: ^(|https://s3\.[a-z0-9.-]+/[a-z0-9.-]+(/[\w.-]+)*/gpusweep-agent\.tar\.gz)$
    ConstraintDescription: must be blank or https://s3.REGION.amazonaws.com/BUCKET/FOLDER/gpusweep-agent.tar.gz
  AgentSha256:
    Type: String
    Description: The archive's SHA-256 checksum. Instances install nothing else.
    Default: ""
    AllowedPattern: ^(|[0-9a-f]{64})$
    ConstraintDescription: must be blank, or 64 hexadecimal digits in lower case
  AgentRegions:
    Type: CommaDelimitedList
    Description: The regions in which the agent is installed, none of them opt-in. Blank means this one.
    Default: ""
    AllowedPattern: ^(|[a-z]+(-[a-z]+)+-\d+)$
    ConstraintDescription: must be blank, or regions such as us-west-2
  AgentRoles:
    Type: CommaDelimitedList
    Description: The names of the instances' roles, which are given the permission to download the agent and to publish. Each must exist.
    Default: ""
    AllowedPattern: ^[\w+=.@-]{0,64}$
    ConstraintDescription: must be blank, or roles' names
  AgentReaders:
    Type: CommaDelimitedList
    Description: An organization's id, or accounts' ids, that may download the archive. The stack then writes its bucket's policy, and fails if it has one.
    Default: ""
    AllowedPattern: ^(|o-[a-z0-9]{10,32}|\d{12})$
    ConstraintDescription: must be blank, one organization's id, or accounts' ids
  AskHosts:
    Type: String
    Description: true lets a role that acts send instances the document gpusweep-before-stop-v1, which runs as root. Rules with before_stop, or local_disk save or discard-caches, need it.
    Default: "false"
    AllowedValues: ["false", "true"]
  SaveFolders:
    Type: CommaDelimitedList
    Description: The ARNs of the policy's save_to folders. With InstallAgent, each instance may use its own part of them.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:s3:::[a-z0-9.-]+/([\w./-]*/)?)$
    ConstraintDescription: must be blank, or ARNs that end with a slash, such as arn:aws:s3:::my-scratch/disks/
  SaveBuckets:
    Type: CommaDelimitedList
    Description: The ARNs of those folders' buckets.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:s3:::[a-z0-9.-]+)$
    ConstraintDescription: must be blank, or buckets' ARNs such as arn:aws:s3:::my-scratch
  SavePrefixes:
    Type: CommaDelimitedList
    Description: Those folders without their buckets. Blank stands for a bucket's top.
    Default: ""
    AllowedPattern: ^([\w./-]*/)?$
    ConstraintDescription: must be blank, or end with a slash, such as disks/

Conditions:
  Applies: !Equals [!Ref Apply, "true"]
  AsksHosts: !And [!Condition Applies, !Equals [!Ref AskHosts, "true"]]
  HasAgent: !Not [!Equals [!Ref InstallAgent, "false"]]
  HasAgentRegions: !Not [!Equals [!Join ["", !Ref AgentRegions], ""]]
  HasAgentRoles: !Not [!Equals [!Join ["", !Ref AgentRoles], ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]
  HasBotToken: !Not [!Equals [!Ref SlackBotTokenParameter, ""]]
  HasButtons: !Not [!Equals [!Ref SlackSigningSecretParameter, ""]]
  HasCheckpoints: !Not [!Equals [!Join ["", !Ref CheckpointBuckets], ""]]
  HasGridIntensity: !Not [!Equals [!Ref GridIntensity, ""]]
  HasKmsKeys: !Not [!Equals [!Join ["", !Ref KmsKeys], ""]]
  HasMemberStackSet: !Not [!Equals [!Ref MemberStackSet, ""]]
  HasMembers: !Equals [!Ref ManyAccounts, "true"]
  HasPolicy: !Not [!Equals [!Ref Policy, ""]]
  HasSlack: !Not [!Equals [!Ref SlackWebhookParameter, ""]]
  HasTokens: !Not [!Equals [!Join ["", !Ref PrometheusTokens], ""]]
  HasWorkspaces: !Not [!Equals [!Join ["", !Ref PrometheusWorkspaces], ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  LimitsButtons: !Not [!Equals [!Ref ButtonsConcurrency, "0"]]
  PolicyIsInSsm: !Equals [!Select [0, !Split [":", !Ref Policy]], ssm]
  PolicyIsInS3: !Equals [!Select [0, !Split [":", !Ref Policy]], s3]
  RemovesAgent: !Equals [!Ref InstallAgent, remove]
  SavesDisks: !Not [!Equals [!Join ["", !Ref SaveFolders], ""]]
  SavesWithKeys: !And [!Condition SavesDisks, !Condition HasKmsKeys]
  SharesAgent: !And
    - !Not [!Equals [!Ref AgentArchive, ""]]
    - !Not [!Equals [!Join ["", !Ref AgentReaders], ""]]
  SharesWithOrganization: !Equals [!Select [0, !Split ["-", !Join ["", !Ref AgentReaders]]], o]
  UsesKeys: !And [!Condition Applies, !Condition HasKmsKeys]

Rules:
  AgentHasAnArchive:
    RuleCondition: !Not [!Equals [!Ref InstallAgent, "false"]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref AgentArchive, ""]], !Not [!Equals [!Ref AgentSha256, ""]]]
        AssertDescription: InstallAgent needs AgentArchive and AgentSha256
  FoldersHaveBuckets:
    RuleCondition: !Not [{ "Fn::EachMemberEquals": [!Ref SaveFolders, ""] }]
    Assertions:
      - Assert: !Not [{ "Fn::EachMemberEquals": [!Ref SaveBuckets, ""] }]
        AssertDescription: SaveFolders needs SaveBuckets
  SubnetsHaveGroups:
    RuleCondition: !Not [{ "Fn::EachMemberEquals": [!Ref SubnetIds, ""] }]
    Assertions:
      - Assert: !Not [{ "Fn::EachMemberEquals": [!Ref SecurityGroupIds, ""] }]
        AssertDescription: SubnetIds needs SecurityGroupIds

Resources:
  # The sweep

  Function:
    Type: AWS::Lambda::Function
    Properties:
      Description: One gpusweep sweep for each invocation.
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      Handler: bootstrap
      Code:
        S3Bucket: !Ref CodeBucket
        S3Key: !Ref CodeKey
      Role: !GetAtt SweeperRole.Arn
      MemorySize: 1024
      # Ends before the next sweep begins.
      Timeout: 840
      VpcConfig: !If
        - InVpc
        - { SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds }
        - !Ref AWS::NoValue
      LoggingConfig:
        LogGroup: !Ref Logs
      Environment:
        Variables:
          GPUSWEEP_APPLY: !Ref Apply
          GPUSWEEP_GRID_INTENSITY: !Ref GridIntensity
          GPUSWEEP_MEMBER_ROLE: !Ref MemberRole
          GPUSWEEP_POLICY: !Ref Policy
          GPUSWEEP_SLACK_BOT_TOKEN: !If [HasBotToken, !Sub "ssm:${SlackBotTokenParameter}", ""]
          GPUSWEEP_SLACK_BUTTONS: !If [HasButtons, "true", "false"]
          GPUSWEEP_SLACK_WEBHOOK: !If [HasSlack, !Sub "ssm:${SlackWebhookParameter}", ""]
          GPUSWEEP_STATE: !Sub s3://${StateBucket}/state

  # The next sweep is the retry, and it resumes whatever this one left open.
  NoRetries:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: !Ref Function
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 600
      DestinationConfig:
        OnFailure:
          Destination: !GetAtt DeadLetters.Arn

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}
      RetentionInDays: !Ref RetentionDays

  # The schedules

  FrequentSchedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      Description: Sweeps for idle and overdue compute.
      ScheduleExpression: cron(0/15 * * * ? *)
      FlexibleTimeWindow:
        Mode: "OFF"
      Target:
        Arn: !If [HasMembers, !Ref FanOut, !GetAtt Function.Arn]
        RoleArn: !GetAtt SchedulerRole.Arn
        DeadLetterConfig:
          Arn: !GetAtt DeadLetters.Arn
        Input: '{"only": ["idle", "overdue", "billing", "off-hours"]}'
        RetryPolicy:
          MaximumRetryAttempts: 0

  DailySchedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      Description: Sweeps for what changes slowly, and costs more to read.
      # Between two frequent sweeps, when their lease is most likely to be free.
      ScheduleExpression: cron(10 4 * * ? *)
      FlexibleTimeWindow:
        Mode: "OFF"
      Target:
        Arn: !If [HasMembers, !Ref FanOut, !GetAtt Function.Arn]
        RoleArn: !GetAtt SchedulerRole.Arn
        DeadLetterConfig:
          Arn: !GetAtt DeadLetters.Arn
        Input: '{"only": ["oversized", "orphaned", "stale"]}'
        RetryPolicy:
          MaximumRetryAttempts: 0

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: scheduler.amazonaws.com
            Action: sts:AssumeRole
            Condition:
              StringEquals:
                aws:SourceAccount: !Ref AWS::AccountId
      Policies:
        - PolicyName: invoke
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - !If
                - HasMembers
                - Effect: Allow
                  Action: states:StartExecution
                  Resource: !Ref FanOut
                - Effect: Allow
                  Action: lambda:InvokeFunction
                  Resource: !GetAtt Function.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetters.Arn

  # What the sweep may do. `make permissions` writes the generated blocks from `gpusweep iam`.

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref PermissionToRead
        - !If [HasCheckpoints, !Ref PermissionToReadCheckpoints, !Ref AWS::NoValue]
        - !If [HasKmsKeys, !Ref PermissionToDecrypt, !Ref AWS::NoValue]
        - !If [Applies, !Ref PermissionToScale, !Ref AWS::NoValue]
        - !If [UsesKeys, !Ref PermissionToUseKeys, !Ref AWS::NoValue]
        - !If [AsksHosts, !Ref PermissionToAskHosts, !Ref AWS::NoValue]
        - !If [HasWorkspaces, !Ref PermissionToQueryWorkspaces, !Ref AWS::NoValue]
        - !If [HasTokens, !Ref PermissionToReadTokens, !Ref AWS::NoValue]
        - !If [InVpc, !Ref PermissionToJoinVpc, !Ref AWS::NoValue]
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Sid: KeepFailedEvents
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetters.Arn

  # Several policies, because a role's inline ones share 10,240 characters, and a managed one holds 6,144.
  PermissionToRead:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper read
          - Sid: ListRegions
            Effect: Allow
            Action: ec2:DescribeRegions
            Resource: "*"
          - Sid: ReadParameters
            Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SlackTeamsPath}/*
          - Sid: ListStore
            Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt StateBucket.Arn
          - Sid: ReadStore
            Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${StateBucket.Arn}/state/*
          - Sid: SaveReports
            Effect: Allow
            Action: s3:PutObject
            Resource:
            - !Sub ${StateBucket.Arn}/state/digest*
            - !Sub ${StateBucket.Arn}/state/missed/*
            - !Sub ${StateBucket.Arn}/state/prices/*
            - !Sub ${StateBucket.Arn}/state/reports/*
            - !Sub ${StateBucket.Arn}/state/runs/*
            - !Sub ${StateBucket.Arn}/state/trend/*
          - Sid: SaveZones
            Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${StateBucket.Arn}/state/zones/*
          - Sid: FindMetrics
            Effect: Allow
            Action: cloudwatch:ListMetrics
            Resource: "*"
          - Sid: ReadMetrics
            Effect: Allow
            Action: cloudwatch:GetMetricData
            Resource: "*"
          - Sid: ListInstances
            Effect: Allow
            Action: ec2:DescribeInstances
            Resource: "*"
          - Sid: ObserveInstances
            Effect: Allow
            Action: [ec2:DescribeInstanceTypes, ec2:DescribePlacementGroups, ec2:DescribeSpotInstanceRequests]
            Resource: "*"
          - Sid: ObserveFleets
            Effect: Allow
            Action: [ec2:DescribeFleets, ec2:DescribeSpotFleetRequests]
            Resource: "*"
          - Sid: ReadStopProtection
            Effect: Allow
            Action: ec2:DescribeInstanceAttribute
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          - Sid: ObserveSizes
            Effect: Allow
            Action: ec2:DescribeInstanceTypeOfferings
            Resource: "*"
          - Sid: ObserveKeys
            Effect: Allow
            Action: kms:DescribeKey
            Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
          - Sid: ListEndpoints
            Effect: Allow
            Action: [sagemaker:ListEndpoints, sagemaker:ListInferenceComponents]
            Resource: "*"
          - Sid: ObserveEndpoints
            Effect: Allow
            Action: [sagemaker:DescribeEndpoint, sagemaker:DescribeEndpointConfig, sagemaker:DescribeModel]
            Resource:
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint-config/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:model/*
          - Sid: ReadEndpointTags
            Effect: Allow
            Action: sagemaker:ListTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
          - Sid: ListEndpointUsers
            Effect: Allow
            Action: [sagemaker:ListInferenceRouters, sagemaker:ListMonitoringSchedules]
            Resource: "*"
          - Sid: ObserveRouters
            Effect: Allow
            Action: sagemaker:DescribeInferenceRouter
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:inference-router/*
          - Sid: ObserveScaling
            Effect: Allow
            Action: [application-autoscaling:DescribeScalableTargets, application-autoscaling:DescribeScalingPolicies,
              application-autoscaling:DescribeScheduledActions]
            Resource: "*"
          - Sid: ObserveCopies
            Effect: Allow
            Action: sagemaker:DescribeInferenceComponent
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:inference-component/*
          - Sid: ObserveVolumes
            Effect: Allow
            Action: ec2:DescribeVolumes
            Resource: "*"
          - Sid: ListOtherSpend
            Effect: Allow
            Action: [ec2:DescribeCapacityReservations, sagemaker:ListApps, sagemaker:ListClusters,
              sagemaker:ListNotebookInstances]
            Resource: "*"
          - Sid: ObserveOtherSpend
            Effect: Allow
            Action: [sagemaker:DescribeCluster, sagemaker:ListTags]
            Resource:
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:cluster/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
          - Sid: ObserveGroups
            Effect: Allow
            Action: [autoscaling:DescribeAutoScalingGroups, autoscaling:DescribeLifecycleHooks]
            Resource: "*"
          - Sid: ObserveNotebooks
            Effect: Allow
            Action: sagemaker:DescribeNotebookInstance
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
          - Sid: ReachClusters
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
          - Sid: ReadPrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"
          - Sid: ReadSpotPrices
            Effect: Allow
            Action: ec2:DescribeSpotPriceHistory
            Resource: "*"
          - Sid: ReadBill
            Effect: Allow
            Action: [ce:GetCostAndUsage, ce:GetSavingsPlansUtilization]
            Resource: "*"
          - !If
            - HasMembers
            - Sid: EnterMembers
              Effect: Allow
              Action: sts:AssumeRole
              Resource: !Sub arn:${AWS::Partition}:iam::*:role/${MemberRole}
            - !Ref AWS::NoValue
          - !If
            - HasMembers
            - Sid: ListOrganization
              Effect: Allow
              Action: organizations:ListAccounts
              Resource: "*"
            - !Ref AWS::NoValue
          - !If
            - HasMembers
            - Sid: ListUnits
              Effect: Allow
              Action: [organizations:ListAccountsForParent, organizations:ListOrganizationalUnitsForParent]
              Resource: !Sub arn:${AWS::Partition}:organizations::*:ou/*
            - !Ref AWS::NoValue
          - !If
            - PolicyIsInSsm
            - Sid: ReadParameters2
              Effect: Allow
              Action: ssm:GetParameter
              Resource: !Sub ["arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Address}", { Address: !Join ["", !Split ["ssm:", !Ref Policy]] }]
            - !Ref AWS::NoValue
          - !If
            - PolicyIsInS3
            - Sid: ReadSettings
              Effect: Allow
              Action: s3:GetObject
              Resource: !Sub ["arn:${AWS::Partition}:s3:::${Address}", { Address: !Join ["", !Split ["s3://", !Ref Policy]] }]
            - !Ref AWS::NoValue
          - !If
            - HasSlack
            - Sid: ReadParameters3
              Effect: Allow
              Action: ssm:GetParameter
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SlackWebhookParameter}
            - !Ref AWS::NoValue
          - !If
            - HasBotToken
            - Sid: ReadParameters4
              Effect: Allow
              Action: ssm:GetParameter
              Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SlackBotTokenParameter}
            - !Ref AWS::NoValue
          - !If
            - HasGridIntensity
            - Sid: ReadSettings2
              Effect: Allow
              Action: s3:GetObject
              Resource: !Sub ["arn:${AWS::Partition}:s3:::${Address}", { Address: !Join ["", !Split ["s3://", !Ref GridIntensity]] }]
            - !Ref AWS::NoValue
          # END generated

  PermissionToReadCheckpoints:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasCheckpoints
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper checkpoints
          - Sid: ListCheckpointUsers
            Effect: Allow
            Action: [sagemaker:ListModels, sagemaker:ListTrainingJobs]
            Resource: "*"
          - Sid: ObserveCheckpointUsers
            Effect: Allow
            Action: [sagemaker:DescribeInferenceComponent, sagemaker:DescribeModelPackage,
              sagemaker:DescribeTrainingJob]
            Resource:
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:training-job/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:*:model-package/*
          - Sid: ObserveCheckpointUsers2
            Effect: Allow
            Action: [sagemaker:DescribeModelPackage, sagemaker:DescribeTrainingJob]
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:inference-component/*
          - Sid: ObserveCheckpointBuckets
            Effect: Allow
            Action: [s3:GetBucketTagging, s3:GetBucketVersioning, s3:GetLifecycleConfiguration, s3:ListBucket,
              s3:ListBucketMultipartUploads]
            Resource: !Ref CheckpointBuckets
          - Sid: ObserveCheckpoints
            Effect: Allow
            Action: [s3:GetObject, s3:GetObjectTagging, s3:ListMultipartUploadParts]
            Resource: !Split [",", !Join ["", [!Join ["/*,", !Ref CheckpointBuckets], "/*"]]]
          # END generated

  PermissionToQueryWorkspaces:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasWorkspaces
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper workspaces
          - Sid: QueryWorkspaces
            Effect: Allow
            Action: aps:QueryMetrics
            Resource: !Ref PrometheusWorkspaces
          # END generated

  PermissionToReadTokens:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasTokens
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper tokens
          - Sid: ReadParameters
            Effect: Allow
            Action: ssm:GetParameter
            Resource: !Ref PrometheusTokens
          # END generated

  # Lambda makes the network interfaces under the function's role. Only the code's own calls have a source function.
  PermissionToJoinVpc:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: LetLambdaJoinVpc
            Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Sid: NeverFromTheCode
            Effect: Deny
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
            Condition:
              ArnLike:
                lambda:SourceFunctionArn: !Sub arn:${AWS::Partition}:lambda:*:*:function:*

  # A dry run needs it too, to read what is encrypted.
  PermissionToDecrypt:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKmsKeys
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper decrypt
          - Sid: DecryptParametersImplied
            Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KmsKeys
            Condition:
              StringLike:
                kms:ViaService: "ssm.*"
          - Sid: DecryptSettingsAndStoreImplied
            Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KmsKeys
            Condition:
              StringLike:
                kms:ViaService: "s3.*"
          # END generated

  PermissionToAct:
    Type: AWS::IAM::Policy
    Condition: Applies
    Properties:
      PolicyName: act
      Roles: [!Ref SweeperRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper act
          - Sid: KeepLedger
            Effect: Allow
            Action: s3:PutObject
            Resource:
            - !Sub ${StateBucket.Arn}/state/history/*
            - !Sub ${StateBucket.Arn}/state/ledger/*
          - Sid: StopAndStartInstances
            Effect: Allow
            Action: [ec2:StartInstances, ec2:StopInstances]
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          - Sid: StartLicensedInstances
            Effect: Allow
            Action: ec2:StartInstances
            Resource:
            - !Sub arn:${AWS::Partition}:license-manager:*:*:license-configuration:*
            - !Sub arn:${AWS::Partition}:resource-groups:*:*:group/*
          - Sid: ChangeInstanceType
            Effect: Allow
            Action: ec2:ModifyInstanceAttribute
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
            Condition:
              "Null":
                ec2:Attribute/InstanceType: "false"
          - Sid: TagInstances
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: !Split [",", !Join [",", ["gpusweep:status", !Join [",", !Ref TagKeys]]]]
              "Null":
                aws:TagKeys: "false"
          - Sid: UntagInstances
            Effect: Allow
            Action: ec2:DeleteTags
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
            Condition:
              ForAllValues:StringEquals:
                aws:TagKeys: gpusweep:status
              "Null":
                aws:TagKeys: "false"
          - Sid: TagVolumes
            Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: !Split [",", !Join [",", ["gpusweep:status", !Join [",", !Ref TagKeys]]]]
              "Null":
                aws:TagKeys: "false"
          - Sid: UntagVolumes
            Effect: Allow
            Action: ec2:DeleteTags
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
            Condition:
              ForAllValues:StringEquals:
                aws:TagKeys: gpusweep:status
              "Null":
                aws:TagKeys: "false"
          - Sid: DeleteEndpoints
            Effect: Allow
            Action: sagemaker:DeleteEndpoint
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
          - Sid: RestoreEndpoints
            Effect: Allow
            Action: sagemaker:CreateEndpoint
            Resource:
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint-config/*
          - Sid: RestoreEndpointTags
            Effect: Allow
            Action: sagemaker:AddTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            Condition:
              StringEquals:
                sagemaker:TaggingAction: CreateEndpoint
          - Sid: ResizeEndpoints
            Effect: Allow
            Action: sagemaker:UpdateEndpoint
            Resource:
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint-config/*
          - Sid: ShapeEndpoints
            Effect: Allow
            Action: [sagemaker:CreateEndpointConfig, sagemaker:UpdateEndpointWeightsAndCapacities]
            Resource:
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint-config/*
          - Sid: TagEndpoints
            Effect: Allow
            Action: sagemaker:AddTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: !Split [",", !Join [",", ["gpusweep:status", !Join [",", !Ref TagKeys]]]]
              "Null":
                aws:TagKeys: "false"
          - Sid: UntagEndpoints
            Effect: Allow
            Action: sagemaker:DeleteTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
            Condition:
              ForAllValues:StringEquals:
                aws:TagKeys: gpusweep:status
              "Null":
                aws:TagKeys: "false"
          - Sid: KeepEndpointScaling
            Effect: Allow
            Action: [application-autoscaling:DeregisterScalableTarget, application-autoscaling:PutScalingPolicy,
              application-autoscaling:PutScheduledAction, application-autoscaling:RegisterScalableTarget]
            Resource: !Sub arn:${AWS::Partition}:application-autoscaling:*:${AWS::AccountId}:scalable-target/*
            Condition:
              StringEquals:
                application-autoscaling:service-namespace: sagemaker
          - Sid: FindScalingAlarmsImplied
            Effect: Allow
            Action: cloudwatch:DescribeAlarms
            Resource: "*"
          - Sid: KeepScalingAlarmsImplied
            Effect: Allow
            Action: [cloudwatch:DeleteAlarms, cloudwatch:PutMetricAlarm]
            Resource: !Sub arn:${AWS::Partition}:cloudwatch:*:${AWS::AccountId}:alarm:TargetTracking*
          - Sid: ObserveSnapshots
            Effect: Allow
            Action: ec2:DescribeSnapshots
            Resource: "*"
          - Sid: DeleteVolumes
            Effect: Allow
            Action: ec2:DeleteVolume
            Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
          - Sid: SnapshotAndRestoreVolumes
            Effect: Allow
            Action: [ec2:CreateSnapshot, ec2:CreateVolume]
            Resource:
            - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
            - !Sub arn:${AWS::Partition}:ec2:*:*:snapshot/*
          - Sid: TagWhatIsMade
            Effect: Allow
            Action: ec2:CreateTags
            Resource:
            - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
            - !Sub arn:${AWS::Partition}:ec2:*:*:snapshot/*
            Condition:
              StringEquals:
                ec2:CreateAction: [CreateSnapshot, CreateVolume]
          - Sid: ExpireOwnSnapshots
            Effect: Allow
            Action: ec2:DeleteSnapshot
            Resource: !Sub arn:${AWS::Partition}:ec2:*:*:snapshot/*
            Condition:
              "Null":
                aws:ResourceTag/gpusweep:snapshot-of: "false"
          - Sid: NeverTouchKept
            Effect: Deny
            Action: [ec2:DeleteSnapshot, ec2:DeleteVolume, ec2:StopInstances, sagemaker:DeleteEndpoint]
            Resource: "*"
            Condition:
              "Null":
                aws:ResourceTag/gpusweep:keep: "false"
              StringNotEqualsIgnoreCase:
                aws:ResourceTag/gpusweep:keep: ["false", "no", "0"]
          - Sid: NeverUnkeep
            Effect: Deny
            Action: [ec2:CreateTags, ec2:DeleteTags, sagemaker:AddTags, sagemaker:DeleteTags]
            Resource: "*"
            Condition:
              "Null":
                aws:ResourceTag/gpusweep:keep: "false"
              StringNotEqualsIgnoreCase:
                aws:ResourceTag/gpusweep:keep: ["false", "no", "0"]
              ForAnyValue:StringEqualsIgnoreCase:
                aws:TagKeys: gpusweep:keep
          - !If
            - HasCheckpoints
            - Sid: TagCheckpoints
              Effect: Allow
              Action: s3:PutObjectTagging
              Resource: !Split [",", !Join ["", [!Join ["/*,", !Ref CheckpointBuckets], "/*"]]]
            - !Ref AWS::NoValue
          - !If
            - HasCheckpoints
            - Sid: DeleteCheckpoints
              Effect: Allow
              Action: s3:DeleteObject
              Resource: !Split [",", !Join ["", [!Join ["/*,", !Ref CheckpointBuckets], "/*"]]]
            - !Ref AWS::NoValue
          - !If
            - HasCheckpoints
            - Sid: ListCheckpointVersions
              Effect: Allow
              Action: s3:ListBucketVersions
              Resource: !Ref CheckpointBuckets
            - !Ref AWS::NoValue
          # END generated

  PermissionToScale:
    Type: AWS::IAM::ManagedPolicy
    Condition: Applies
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper scale
          - Sid: KeepWakeAlarms
            Effect: Allow
            Action: [cloudwatch:DeleteAlarms, cloudwatch:DescribeAlarms, cloudwatch:PutMetricAlarm]
            Resource: !Sub arn:${AWS::Partition}:cloudwatch:*:${AWS::AccountId}:alarm:gpusweep-wake/*
          - Sid: RemoveWakePolicies
            Effect: Allow
            Action: application-autoscaling:DeleteScalingPolicy
            Resource: !Sub arn:${AWS::Partition}:application-autoscaling:*:${AWS::AccountId}:scalable-target/*
            Condition:
              StringEquals:
                application-autoscaling:service-namespace: sagemaker
          - Sid: ScaleCopiesImplied
            Effect: Allow
            Action: sagemaker:UpdateInferenceComponentRuntimeConfig
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:inference-component/*
          - Sid: MakeScalingRoleImplied
            Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/sagemaker.application-autoscaling.amazonaws.com/*
            Condition:
              StringEquals:
                iam:AWSServiceName: sagemaker.application-autoscaling.amazonaws.com
          - Sid: ScaleGroups
            Effect: Allow
            Action: [autoscaling:EnterStandby, autoscaling:ExitStandby, autoscaling:ResumeProcesses,
              autoscaling:SuspendProcesses]
            Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
          - Sid: SetGroupMinimum
            Effect: Allow
            Action: autoscaling:UpdateAutoScalingGroup
            Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
            Condition:
              "Null":
                autoscaling:MinSize: "false"
          - Sid: TagGroups
            Effect: Allow
            Action: autoscaling:CreateOrUpdateTags
            Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: !Split [",", !Join [",", ["gpusweep:status", !Join [",", !Ref TagKeys]]]]
              "Null":
                aws:TagKeys: "false"
          - Sid: UntagGroups
            Effect: Allow
            Action: autoscaling:DeleteTags
            Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
            Condition:
              ForAllValues:StringEquals:
                aws:TagKeys: gpusweep:status
              "Null":
                aws:TagKeys: "false"
          - Sid: StopAndStartNotebooks
            Effect: Allow
            Action: [sagemaker:StartNotebookInstance, sagemaker:StopNotebookInstance]
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
          - Sid: TagNotebooks
            Effect: Allow
            Action: sagemaker:AddTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
            Condition:
              ForAllValues:StringLike:
                aws:TagKeys: !Split [",", !Join [",", ["gpusweep:status", !Join [",", !Ref TagKeys]]]]
              "Null":
                aws:TagKeys: "false"
          - Sid: UntagNotebooks
            Effect: Allow
            Action: sagemaker:DeleteTags
            Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
            Condition:
              ForAllValues:StringEquals:
                aws:TagKeys: gpusweep:status
              "Null":
                aws:TagKeys: "false"
          - Sid: NeverTouchKept
            Effect: Deny
            Action: [autoscaling:EnterStandby, sagemaker:StopNotebookInstance]
            Resource: "*"
            Condition:
              "Null":
                aws:ResourceTag/gpusweep:keep: "false"
              StringNotEqualsIgnoreCase:
                aws:ResourceTag/gpusweep:keep: ["false", "no", "0"]
          - Sid: NeverUnkeep
            Effect: Deny
            Action: [autoscaling:CreateOrUpdateTags, autoscaling:DeleteTags]
            Resource: "*"
            Condition:
              "Null":
                aws:ResourceTag/gpusweep:keep: "false"
              StringNotEqualsIgnoreCase:
                aws:ResourceTag/gpusweep:keep: ["false", "no", "0"]
              ForAnyValue:StringEqualsIgnoreCase:
                aws:TagKeys: gpusweep:keep
          # END generated

  PermissionToUseKeys:
    Type: AWS::IAM::ManagedPolicy
    Condition: UsesKeys
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper keys
          - Sid: TryKeys
            Effect: Allow
            Action: kms:CreateGrant
            Resource: !Ref KmsKeys
            Condition:
              StringEquals:
                kms:EncryptionContext:gpusweep: dry-run
              ForAllValues:StringEquals:
                kms:GrantOperations: Decrypt
          - Sid: LetEc2UseKeysImplied
            Effect: Allow
            Action: kms:CreateGrant
            Resource: !Ref KmsKeys
            Condition:
              Bool:
                kms:GrantIsForAWSResource: "true"
          - Sid: LetSageMakerUseKeysImplied
            Effect: Allow
            Action: [kms:CreateGrant, kms:DescribeKey]
            Resource: !Ref KmsKeys
            Condition:
              StringLike:
                kms:ViaService: "sagemaker.*"
          - Sid: RestoreEncryptedImplied
            Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncryptFrom, kms:ReEncryptTo]
            Resource: !Ref KmsKeys
            Condition:
              StringLike:
                kms:ViaService: "ec2.*"
          # END generated

  PermissionToAskHosts:
    Type: AWS::IAM::ManagedPolicy
    Condition: AsksHosts
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # BEGIN generated: sweeper hosts
          - Sid: CheckHostDocument
            Effect: Allow
            Action: [ssm:DescribeDocument, ssm:GetDocument]
            Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-before-stop-v1
          - Sid: AskHosts
            Effect: Allow
            Action: ssm:SendCommand
            Resource:
            - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-before-stop-v1
            - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          - Sid: ReadHostAnswers
            Effect: Allow
            Action: ssm:GetCommandInvocation
            Resource: "*"
          # END generated

  # The store

  # It outlives the stack, because undo needs its history.
  StateBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault:
              SSEAlgorithm: AES256
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      VersioningConfiguration:
        Status: Enabled
      LifecycleConfiguration:
        Rules:
          - Id: expire-reports
            Status: Enabled
            Prefix: state/reports/
            ExpirationInDays: !Ref RetentionDays
          - Id: expire-working-files
            Status: Enabled
            Prefix: state/runs/
            ExpirationInDays: 3
          - Id: expire-old-versions
            Status: Enabled
            ExpiredObjectDeleteMarker: true
            NoncurrentVersionExpiration:
              NoncurrentDays: 14

  StateBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref StateBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !GetAtt StateBucket.Arn
              - !Sub ${StateBucket.Arn}/*
            Condition:
              Bool:
                aws:SecureTransport: "false"

  StateParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /gpusweep/state
      Description: Where the gpusweep command finds the store that the function uses.
      Type: String
      Value: !Sub s3://${StateBucket}/state

  PolicyAddressParameter:
    Type: AWS::SSM::Parameter
    Condition: HasPolicy
    Properties:
      Name: /gpusweep/policy-address
      Description: Where the gpusweep command finds the policy that the function uses.
      Type: String
      Value: !Ref Policy

  # Many accounts: one invocation for each account and region. Only keys pass between the steps.

  FanOut:
    Type: AWS::StepFunctions::StateMachine
    Condition: HasMembers
    Properties:
      # Named, because its role must name it.
      StateMachineName: !Sub ${AWS::StackName}-sweep
      RoleArn: !GetAtt FanOutRole.Arn
      Definition:
        StartAt: Plan
        States:
          Plan:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::lambda:invoke
            Parameters:
              FunctionName: !GetAtt Function.Arn
              Payload:
                step: plan
                request.$: $
            OutputPath: $.Payload
            Retry:
              - ErrorEquals: [Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.SdkClientException]
                IntervalSeconds: 5
                MaxAttempts: 4
            Next: SweepScopes
          SweepScopes:
            Type: Map
            Label: Scopes
            ItemReader:
              Resource: !Sub arn:${AWS::Partition}:states:::s3:getObject
              ReaderConfig:
                InputType: JSON
              Parameters:
                Bucket.$: $.bucket
                Key.$: $.key
            ItemSelector:
              step: scope
              run_id.$: $.run_id
              scope.$: $$.Map.Item.Value
            MaxConcurrency: 40
            # A scope that fails stops no other, and the merge names it.
            ToleratedFailurePercentage: 100
            ItemProcessor:
              ProcessorConfig:
                Mode: DISTRIBUTED
                # An express workflow would be cut off after five minutes.
                ExecutionType: STANDARD
              StartAt: SweepScope
              States:
                SweepScope:
                  Type: Task
                  Resource: !Sub arn:${AWS::Partition}:states:::lambda:invoke
                  Parameters:
                    FunctionName: !GetAtt Function.Arn
                    Payload.$: $
                  # All the scopes' outputs together must fit in 256 KiB.
                  OutputPath: $.StatusCode
                  # Safe, because an invocation claims its scope before it sweeps.
                  Retry:
                    # A new account runs 10 invocations at once, so a scope may have to wait for several others.
                    - ErrorEquals: [Lambda.TooManyRequestsException]
                      IntervalSeconds: 5
                      MaxAttempts: 30
                      MaxDelaySeconds: 60
                      JitterStrategy: FULL
                    - ErrorEquals: [Lambda.ServiceException, Lambda.SdkClientException]
                      IntervalSeconds: 5
                      MaxAttempts: 6
                      JitterStrategy: FULL
                  Catch:
                    - ErrorEquals: [States.ALL]
                      Next: Missed
                  End: true
                # Drops the error's text, which would count towards that limit.
                Missed:
                  Type: Pass
                  Result: missed
                  End: true
            ResultPath: $.swept
            Catch:
              - ErrorEquals: [States.ALL]
                ResultPath: $.failure
                Next: Merge
            Next: Merge
          Merge:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::lambda:invoke
            Parameters:
              FunctionName: !GetAtt Function.Arn
              Payload:
                step: merge
                run_id.$: $.run_id
            OutputPath: $.Payload
            # Safe, because a second merge gives the first one's answer.
            Retry:
              - ErrorEquals: [Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.SdkClientException]
                IntervalSeconds: 5
                MaxAttempts: 6
            End: true

  FanOutRole:
    Type: AWS::IAM::Role
    Condition: HasMembers
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: states.amazonaws.com
            Action: sts:AssumeRole
            Condition:
              StringEquals:
                aws:SourceAccount: !Ref AWS::AccountId
      Policies:
        - PolicyName: fan-out
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: RunSteps
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt Function.Arn
              - Sid: ReadScopes
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${StateBucket.Arn}/state/runs/*
              # A Distributed Map runs each item as an execution of its own state machine.
              - Sid: StartScopes
                Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-sweep
              - Sid: FollowScopes
                Effect: Allow
                Action: [states:DescribeExecution, states:StopExecution]
                Resource:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-sweep:*
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-sweep/*

  # Slack's buttons: the same code, with a role that can only snooze, opt out, and start what a sweep stopped

  ButtonsFunction:
    Type: AWS::Lambda::Function
    Condition: HasButtons
    Properties:
      Description: Answers the buttons in gpusweep's Slack warnings.
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      Handler: bootstrap
      Code:
        S3Bucket: !Ref CodeBucket
        S3Key: !Ref CodeKey
      Role: !GetAtt ButtonsRole.Arn
      # Memory buys CPU, and Slack waits three seconds even for a cold start.
      MemorySize: 1024
      Timeout: 10
      # Anyone can call the URL, and must not be able to starve the account's other functions.
      ReservedConcurrentExecutions: !If [LimitsButtons, !Ref ButtonsConcurrency, !Ref AWS::NoValue]
      LoggingConfig:
        LogGroup: !Ref ButtonsLogs
      Environment:
        Variables:
          GPUSWEEP_MEMBER_ROLE: !Sub ${MemberRole}-buttons
          GPUSWEEP_POLICY: !Ref Policy
          GPUSWEEP_SLACK_SIGNING_SECRET: !Sub ssm:${SlackSigningSecretParameter}
          GPUSWEEP_STATE: !Sub s3://${StateBucket}/state

  # Slack cannot sign for IAM. The function checks Slack's own signature.
  ButtonsEndpoint:
    Type: AWS::Lambda::Url
    Condition: HasButtons
    Properties:
      TargetFunctionArn: !GetAtt ButtonsFunction.Arn
      AuthType: NONE

  # A public URL needs both of these.
  AnyoneMayCallTheUrl:
    Type: AWS::Lambda::Permission
    Condition: HasButtons
    Properties:
      FunctionName: !Ref ButtonsFunction
      Action: lambda:InvokeFunctionUrl
      Principal: "*"
      FunctionUrlAuthType: NONE

  TheUrlMayInvoke:
    Type: AWS::Lambda::Permission
    Condition: HasButtons
    Properties:
      FunctionName: !Ref ButtonsFunction
      Action: lambda:InvokeFunction
      Principal: "*"
      InvokedViaFunctionUrl: true

  ButtonsRole:
    Type: AWS::IAM::Role
    Condition: HasButtons
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !If [HasKmsKeys, !Ref PermissionToDecrypt, !Ref AWS::NoValue]
      Policies:
        # The policy says where a workload's cluster is.
        - !If
          - HasPolicy
          - PolicyName: read-policy
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                # BEGIN generated: buttons policy
                - !If
                  - PolicyIsInSsm
                  - Sid: ReadParameters
                    Effect: Allow
                    Action: ssm:GetParameter
                    Resource: !Sub ["arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Address}", { Address: !Join ["", !Split ["ssm:", !Ref Policy]] }]
                  - !Ref AWS::NoValue
                - !If
                  - PolicyIsInS3
                  - Sid: ReadSettings
                    Effect: Allow
                    Action: s3:GetObject
                    Resource: !Sub ["arn:${AWS::Partition}:s3:::${Address}", { Address: !Join ["", !Split ["s3://", !Ref Policy]] }]
                  - !Ref AWS::NoValue
                # END generated
          - !Ref AWS::NoValue
        - PolicyName: snooze
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ButtonsLogs.Arn
              # BEGIN generated: buttons
              - Sid: ReadParameters
                Effect: Allow
                Action: ssm:GetParameter
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SlackSigningSecretParameter}
              - Sid: RecordPresses
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${StateBucket.Arn}/state/presses/*
              - Sid: FindPressed
                Effect: Allow
                Action: [ec2:DescribeInstances, ec2:DescribeVolumes]
                Resource: "*"
              - Sid: Snooze
                Effect: Allow
                Action: ec2:CreateTags
                Resource:
                - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:snooze-until
                  "Null":
                    aws:TagKeys: "false"
              - Sid: OptOut
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:hours
                  StringEquals:
                    aws:RequestTag/gpusweep:hours: always
              - Sid: StartWhatWasStopped
                Effect: Allow
                Action: ec2:StartInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  StringLike:
                    aws:ResourceTag/gpusweep:status: "stopped by gpusweep at *"
              - Sid: StartWithLicences
                Effect: Allow
                Action: ec2:StartInstances
                Resource:
                - !Sub arn:${AWS::Partition}:license-manager:*:*:license-configuration:*
                - !Sub arn:${AWS::Partition}:resource-groups:*:*:group/*
              - Sid: FindPressedEndpoint
                Effect: Allow
                Action: [sagemaker:DescribeEndpoint, sagemaker:DescribeEndpointConfig, sagemaker:ListTags]
                Resource:
                - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
                - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint-config/*
              - Sid: SnoozeEndpoint
                Effect: Allow
                Action: sagemaker:AddTags
                Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:snooze-until
                  "Null":
                    aws:TagKeys: "false"
              - Sid: FindPressedGroup
                Effect: Allow
                Action: autoscaling:DescribeAutoScalingGroups
                Resource: "*"
              - Sid: SnoozeGroup
                Effect: Allow
                Action: autoscaling:CreateOrUpdateTags
                Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:snooze-until
                  "Null":
                    aws:TagKeys: "false"
              - Sid: OptGroupOut
                Effect: Allow
                Action: autoscaling:CreateOrUpdateTags
                Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:hours
                  StringEquals:
                    aws:RequestTag/gpusweep:hours: always
              - Sid: FindPressedNotebook
                Effect: Allow
                Action: [sagemaker:DescribeNotebookInstance, sagemaker:ListTags]
                Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
              - Sid: SnoozeNotebook
                Effect: Allow
                Action: sagemaker:AddTags
                Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:snooze-until
                  "Null":
                    aws:TagKeys: "false"
              - Sid: OptNotebookOut
                Effect: Allow
                Action: sagemaker:AddTags
                Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
                Condition:
                  ForAllValues:StringEquals:
                    aws:TagKeys: gpusweep:hours
                  StringEquals:
                    aws:RequestTag/gpusweep:hours: always
              - Sid: StartStoppedNotebook
                Effect: Allow
                Action: sagemaker:StartNotebookInstance
                Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
                Condition:
                  StringLike:
                    aws:ResourceTag/gpusweep:status: "stopped by gpusweep at *"
              - Sid: ReachClusters
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
              - !If
                - HasMembers
                - Sid: EnterMembers
                  Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Sub arn:${AWS::Partition}:iam::*:role/${MemberRole}-buttons
                - !Ref AWS::NoValue
              # END generated
              # BEGIN generated: buttons keys
              - !If
                - HasKmsKeys
                - Sid: LetEc2UseKeysToStartImplied
                  Effect: Allow
                  Action: kms:CreateGrant
                  Resource: !Ref KmsKeys
                  Condition:
                    Bool:
                      kms:GrantIsForAWSResource: "true"
                - !Ref AWS::NoValue
              # END generated

  ButtonsLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasButtons
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-buttons
      RetentionInDays: !Ref RetentionDays

  # The agent. `make permissions` writes the generated block from infra/tools/agent_resources.yaml and infra/agent.

  # BEGIN generated: sweeper agent
  AgentPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasAgent
    # A stopped machine needs it to get its saved files back.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      # A new description would replace the policy, which fails wherever people have attached it.
      Description: Lets an instance download gpusweep-agent, and publish its metrics.
      Roles: !If [HasAgentRoles, !Ref AgentRoles, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {"Sid": "PublishGpuMetrics", "Effect": "Allow", "Action": "cloudwatch:PutMetricData", "Resource": "*", "Condition": {"StringEquals": {"cloudwatch:namespace": "GpuSweep"}}}
          - Sid: DownloadAgent
            Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ["arn:${AWS::Partition}:s3:::${Bucket}/*gpusweep-agent.tar.gz", { Bucket: !Select [3, !Split [/, !Ref AgentArchive]] }]
          # Systems Manager first asks whether the address is a folder.
          - Sid: FindAgent
            Effect: Allow
            Action: s3:ListBucket
            Resource: !Sub ["arn:${AWS::Partition}:s3:::${Bucket}", { Bucket: !Select [3, !Split [/, !Ref AgentArchive]] }]
            Condition:
              StringLike:
                s3:prefix: "*gpusweep-agent.tar.gz*"
          - !If
            - SavesDisks
            - Sid: KeepOwnCopies
              Effect: Allow
              Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
              Resource: !Split [",", !Join ["", [!Join ["${ec2:SourceInstanceARN}/*,", !Ref SaveFolders], "${ec2:SourceInstanceARN}/*"]]]
            - !Ref AWS::NoValue
          - !If
            - SavesDisks
            - Sid: ListOwnCopies
              Effect: Allow
              Action: s3:ListBucket
              Resource: !Ref SaveBuckets
              Condition:
                StringLike:
                  s3:prefix: !Split [",", !Join ["", [!Join ["${ec2:SourceInstanceARN}/*,", !Ref SavePrefixes], "${ec2:SourceInstanceARN}/*"]]]
            - !Ref AWS::NoValue
          - !If
            - SavesWithKeys
            - Sid: EncryptCopiesImplied
              Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeys
              Condition:
                StringLike:
                  kms:ViaService: "s3.*"
            - !Ref AWS::NoValue

  # An association reaches one region, so a StackSet within this account makes one in each.
  AgentInstallers:
    Type: AWS::CloudFormation::StackSet
    Condition: HasAgent
    # An association runs as soon as it is made.
    DependsOn: [AgentPolicy, PermissionToDeployAgent]
    Properties:
      StackSetName: gpusweep-install-agent
      Description: Installs gpusweep-agent on the instances tagged gpusweep-agent=true.
      PermissionModel: SELF_MANAGED
      AdministrationRoleARN: !GetAtt AgentAdminRole.Arn
      ExecutionRoleName: !Ref AgentSetupRole
      OperationPreferences:
        RegionConcurrencyType: PARALLEL
      StackInstancesGroup:
        - DeploymentTargets:
            Accounts: [!Ref AWS::AccountId]
          Regions: !If [HasAgentRegions, !Ref AgentRegions, [!Ref AWS::Region]]
      Parameters:
        - { ParameterKey: Action, ParameterValue: !If [RemovesAgent, remove, install] }
        - { ParameterKey: Archive, ParameterValue: !Ref AgentArchive }
        - { ParameterKey: Sha256, ParameterValue: !Ref AgentSha256 }
      TemplateBody: |
        Parameters:
          Action: { Type: String }
          Archive: { Type: String }
          Sha256: { Type: String }
        Resources:
          Document:
            Type: AWS::SSM::Document
            Properties:
              Name: gpusweep-install-agent
              DocumentType: Command
              UpdateMethod: NewVersion
              Content:
                schemaVersion: "2.2"
                description: Installs, upgrades or removes gpusweep-agent from an archive in S3.
                parameters:
                  Archive:
                    type: String
                    description: The archive's address, as https://BUCKET.s3.REGION.amazonaws.com/gpusweep-agent.tar.gz.
                    allowedPattern: ^https://[A-Za-z0-9._/-]+/gpusweep-agent\.tar\.gz$
                  Sha256:
                    type: String
                    description: The archive's SHA-256 checksum.
                    allowedPattern: ^[0-9a-f]{64}$
                  Action:
                    type: String
                    description: Whether to install the agent, or to take it off.
                    default: install
                    allowedValues: [install, remove]
                mainSteps:
                  - name: download
                    action: aws:downloadContent
                    precondition:
                      StringEquals: [platformType, Linux]
                    inputs:
                      sourceType: S3
                      sourceInfo: '{"path": "{{ Archive }}"}'
                      destinationPath: /var/cache/gpusweep-agent/
                  - name: install
                    action: aws:runShellScript
                    precondition:
                      StringEquals: [platformType, Linux]
                    inputs:
                      timeoutSeconds: 300
                      runCommand:
                        - set -eu
                        - cd /var/cache/gpusweep-agent/
                        # The script comes out of the archive, so the archive is checked first.
                        - echo '{{ Sha256 }}  gpusweep-agent.tar.gz' | sha256sum --check
                        - tar -xzf gpusweep-agent.tar.gz --no-same-owner install.sh
                        - if [ '{{ Action }}' = remove ]; then exec sh install.sh --remove; fi
                        - sh install.sh gpusweep-agent.tar.gz '{{ Sha256 }}'
                        - sh install.sh --check
          BeforeStop:
            Type: AWS::SSM::Document
            Properties:
              Name: gpusweep-before-stop-v1
              DocumentType: Command
              DocumentFormat: JSON
              UpdateMethod: NewVersion
              # Text, so that nothing changes a value's type. The sweeper sends no document that differs from its own.
              Content: |
                {
                  "schemaVersion": "2.2",
                  "description": "Has gpusweep-host get this machine ready for a stop.",
                  "parameters": {
                    "Step": { "type": "String", "allowedValues": ["inspect", "prepare", "confirm"] },
                    "Disk": { "type": "String", "allowedValues": ["ignore", "empty", "caches", "save"] },
                    "SaveTo": { "type": "String", "allowedPattern": "^(none|s3://[A-Za-z0-9._/:-]{3,700})$" },
                    "HookSeconds": { "type": "String", "allowedPattern": "^[0-9]{1,5}$" },
                    "SaveSeconds": { "type": "String", "allowedPattern": "^[0-9]{1,5}$" },
                    "BeginBy": { "type": "String", "allowedPattern": "^[0-9]{1,12}$" },
                    "Token": { "type": "String", "allowedPattern": "^[0-9a-f]{1,64}$" }
                  },
                  "mainSteps": [
                    {
                      "name": "ask",
                      "action": "aws:runShellScript",
                      "precondition": { "StringEquals": ["platformType", "Linux"] },
                      "inputs": {
                        "timeoutSeconds": "46800",
                        "runCommand": [
                          "export PATH=\"$PATH:/usr/local/bin\"",
                          "exec gpusweep-host '{{ Step }}' --protocol 1 --disk '{{ Disk }}' --save-to '{{ SaveTo }}' --hook-seconds '{{ HookSeconds }}' --save-seconds '{{ SaveSeconds }}' --begin-by '{{ BeginBy }}' --token '{{ Token }}'"
                        ]
                      }
                    }
                  ]
                }
          Association:
            Type: AWS::SSM::Association
            Properties:
              AssociationName: gpusweep-install-agent
              Name: !Ref Document
              Parameters:
                Action: [!Ref Action]
                Archive: [!Ref Archive]
                Sha256: [!Ref Sha256]
              Targets:
                - { Key: "tag:gpusweep-agent", Values: ["true"] }
              # It also runs on each new instance, and on each change. This is the retry.
              ScheduleExpression: rate(6 hours)
              # One instance's failure must not keep the agent from the others.
              MaxErrors: 100%

  AgentAdminRole:
    Type: AWS::IAM::Role
    Condition: HasAgent
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: cloudformation.amazonaws.com
            Action: sts:AssumeRole

  PermissionToDeployAgent:
    Type: AWS::IAM::Policy
    Condition: HasAgent
    Properties:
      PolicyName: deploy
      Roles: [!Ref AgentAdminRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Resource: !GetAtt AgentSetupRole.Arn

  AgentSetupRole:
    Type: AWS::IAM::Role
    Condition: HasAgent
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: !GetAtt AgentAdminRole.Arn
            Action: sts:AssumeRole
      Policies:
        - PolicyName: set-up
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # The least that AWS documents for a StackSet's execution role.
              - Sid: RunStacks
                Effect: Allow
                Action: cloudformation:*
                Resource: "*"
              # A topic of AWS's own, through which a StackSet can follow its stacks.
              - Sid: ReportProgress
                Effect: Allow
                Action: sns:Publish
                Resource: !Sub arn:${AWS::Partition}:sns:*:*:CfnNotificationSNSTopic
              - Sid: KeepDocument
                Effect: Allow
                Action:
                  - ssm:CreateDocument
                  - ssm:DeleteDocument
                  - ssm:DescribeDocument
                  - ssm:GetDocument
                  - ssm:UpdateDocument
                  - ssm:UpdateDocumentDefaultVersion
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-install-agent
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-before-stop-v1
              - Sid: TagDocument
                Effect: Allow
                Action: [ssm:AddTagsToResource, ssm:ListTagsForResource, ssm:RemoveTagsFromResource]
                Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-before-stop-v1
              - Sid: KeepAssociation
                Effect: Allow
                Action:
                  - ssm:AddTagsToResource
                  - ssm:CreateAssociation
                  - ssm:DeleteAssociation
                  - ssm:DescribeAssociation
                  - ssm:ListTagsForResource
                  - ssm:RemoveTagsFromResource
                  - ssm:UpdateAssociation
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-install-agent
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:association/*
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:managed-instance/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              - Sid: FindTargets
                Effect: Allow
                Action: ec2:DescribeInstanceStatus
                Resource: "*"
              - Sid: LetSystemsManagerStart
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/ssm.amazonaws.com/*
  # END generated

  # It outlasts InstallAgent, which is this account's alone, and covers every release, since members upgrade in their own time.
  AgentBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: SharesAgent
    Properties:
      Bucket: !Select [3, !Split [/, !Ref AgentArchive]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: DownloadAgent
            Effect: Allow
            Principal:
              AWS: !If [SharesWithOrganization, "*", !Ref AgentReaders]
            Action: s3:GetObject
            Resource: !Sub ["arn:${AWS::Partition}:s3:::${Bucket}/*gpusweep-agent.tar.gz", { Bucket: !Select [3, !Split [/, !Ref AgentArchive]] }]
            Condition: !If
              - SharesWithOrganization
              - StringEquals:
                  aws:PrincipalOrgID: !Ref AgentReaders
              - !Ref AWS::NoValue
          - Sid: FindAgent
            Effect: Allow
            Principal:
              AWS: !If [SharesWithOrganization, "*", !Ref AgentReaders]
            Action: s3:ListBucket
            Resource: !Sub ["arn:${AWS::Partition}:s3:::${Bucket}", { Bucket: !Select [3, !Split [/, !Ref AgentArchive]] }]
            Condition:
              StringLike:
                s3:prefix: "*gpusweep-agent.tar.gz*"
              StringEquals: !If
                - SharesWithOrganization
                - aws:PrincipalOrgID: !Ref AgentReaders
                - !Ref AWS::NoValue

  # Alarms and the dashboard. The Sweep dimension is a schedule's `only`, sorted, without `off-hours`.

  FailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub A gpusweep sweep could not run. The last error in the log group ${Logs} names the cause.
      Namespace: !If [HasMembers, AWS/States, AWS/Lambda]
      MetricName: !If [HasMembers, ExecutionsFailed, Errors]
      Dimensions:
        - Name: !If [HasMembers, StateMachineArn, FunctionName]
          Value: !If [HasMembers, !Ref FanOut, !Ref Function]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  IncompleteAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A gpusweep sweep could not read or do everything. Its report's `errors` say what.
      Metrics:
        - Id: either
          Expression: MAX([frequent, daily])
        - Id: frequent
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 3600
            Metric:
              Namespace: GpuSweep/Sweeps
              MetricName: Incomplete
              Dimensions:
                - { Name: Function, Value: !Ref Function }
                - { Name: Sweep, Value: billing-idle-overdue }
        - Id: daily
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 3600
            Metric:
              Namespace: GpuSweep/Sweeps
              MetricName: Incomplete
              Dimensions:
                - { Name: Function, Value: !Ref Function }
                - { Name: Sweep, Value: orphaned-oversized-stale }
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  SilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No gpusweep sweep has finished for an hour. Check the schedules and the dead-letter queue.
      Namespace: GpuSweep/Sweeps
      MetricName: Incomplete
      Dimensions:
        - { Name: Function, Value: !Ref Function }
        - { Name: Sweep, Value: billing-idle-overdue }
      Statistic: SampleCount
      Period: 900
      EvaluationPeriods: 4
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  # The schedules are never added up: both can see the same instance.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"start": "-P30D", "widgets": [
          {"type": "metric", "x": 0, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Idle, and free to reclaim: USD a month", "region": "${AWS::Region}", "stat": "Average", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "IdleMonthlyUsd", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "IdleMonthlyUsd", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 8, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Held by a guard: USD a month", "region": "${AWS::Region}", "stat": "Average", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "HeldMonthlyUsd", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "HeldMonthlyUsd", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 16, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Unmonitored: USD a month", "region": "${AWS::Region}", "stat": "Average", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "UnmonitoredMonthlyUsd", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "UnmonitoredMonthlyUsd", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 0, "y": 6, "width": 8, "height": 6, "properties": {
            "title": "Energy: kWh a month", "region": "${AWS::Region}", "stat": "Average", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "MonthlyKwh", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "MonthlyKwh", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 8, "y": 6, "width": 8, "height": 6, "properties": {
            "title": "Carbon: kg CO2e a month", "region": "${AWS::Region}", "stat": "Average", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "MonthlyCo2eKg", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "MonthlyCo2eKg", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 16, "y": 6, "width": 8, "height": 6, "properties": {
            "title": "Idle carbon: kg CO2e a month", "region": "${AWS::Region}", "stat": "Average", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "IdleMonthlyCo2eKg", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "IdleMonthlyCo2eKg", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 0, "y": 12, "width": 8, "height": 6, "properties": {
            "title": "Warnings a day", "region": "${AWS::Region}", "stat": "Sum", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "Warnings", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "Warnings", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "metric", "x": 8, "y": 12, "width": 8, "height": 6, "properties": {
            "title": "Actions a day", "region": "${AWS::Region}", "stat": "Sum", "period": 86400, "yAxis": {"left": {"min": 0}},
            "metrics": [
              ["GpuSweep/Sweeps", "Actions", "Function", "${Function}", "Sweep", "billing-idle-overdue", {"label": "compute"}],
              ["GpuSweep/Sweeps", "Actions", "Function", "${Function}", "Sweep", "orphaned-oversized-stale", {"label": "storage and sizing"}]]}},
          {"type": "alarm", "x": 16, "y": 12, "width": 8, "height": 6, "properties": {
            "title": "Sweeps", "alarms": [
              "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:${FailedAlarm}",
              "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:${IncompleteAlarm}",
              "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:${SilentAlarm}"]}}]}

Outputs:
  FunctionName:
    Value: !Ref Function
  Store:
    Description: For --state or GPUSWEEP_STATE, from another region.
    Value: !Sub s3://${StateBucket}/state
  SweeperRoleArn:
    Description: For member.yaml, and for gpusweep doctor --role-arn.
    Value: !GetAtt SweeperRole.Arn
  DashboardName:
    Value: !Ref Dashboard
  DeadLetterQueue:
    Description: Holds the events of sweeps that failed or never began, for 14 days.
    Value: !Ref DeadLetters
  StateMachineArn:
    Condition: HasMembers
    Value: !Ref FanOut
  MemberStackSet:
    Condition: HasMemberStackSet
    Value: !Ref MemberStackSet
  ButtonsUrl:
    Condition: HasButtons
    Description: The Slack app's request URL.
    Value: !GetAtt ButtonsEndpoint.FunctionUrl
  ButtonsRoleArn:
    Condition: HasButtons
    Description: For member.yaml.
    Value: !GetAtt ButtonsRole.Arn
  AgentArchive:
    Condition: SharesAgent
    Description: For member.yaml.
    Value: !Ref AgentArchive
  AgentSha256:
    Condition: SharesAgent
    Description: For member.yaml.
    Value: !Ref AgentSha256
  AgentPolicyArn:
    Condition: HasAgent
    Description: For the instances' roles that are not in AgentRoles.
    Value: !Ref AgentPolicy
