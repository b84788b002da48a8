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
        Parameters: [ManyAccounts, MemberRole]
      - Label: { default: Reports and alarms }
        Parameters: [RetentionDays, GridIntensity, AlarmTopic]

Parameters:
  CodeBucket:
    Type: String
    Description: The bucket, in this region, that holds the zip from `make lambda`.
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
    Description: The ARNs of your own keys that encrypt what may be downsized. Without its key, an instance is held.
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

Conditions:
  Applies: !Equals [!Ref Apply, "true"]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]
  HasBotToken: !Not [!Equals [!Ref SlackBotTokenParameter, ""]]
  HasButtons: !Not [!Equals [!Ref SlackSigningSecretParameter, ""]]
  HasCheckpoints: !Not [!Equals [!Join ["", !Ref CheckpointBuckets], ""]]
  HasGridIntensity: !Not [!Equals [!Ref GridIntensity, ""]]
  HasKmsKeys: !Not [!Equals [!Join ["", !Ref KmsKeys], ""]]
  HasMembers: !Equals [!Ref ManyAccounts, "true"]
  HasSlack: !Not [!Equals [!Ref SlackWebhookParameter, ""]]
  LimitsButtons: !Not [!Equals [!Ref ButtonsConcurrency, "0"]]
  PolicyIsInSsm: !Equals [!Select [0, !Split [":", !Ref Policy]], ssm]
  PolicyIsInS3: !Equals [!Select [0, !Split [":", !Ref Policy]], s3]
  UsesKeys: !And [!Condition Applies, !Condition HasKmsKeys]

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
        Input: '{"only": ["idle", "overdue", "billing"]}'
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
        Input: '{"only": ["orphaned", "stale", "oversized"]}'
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
        - !If [UsesKeys, !Ref PermissionToUseKeys, !Ref AWS::NoValue]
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
          - Sid: ObserveVolumes
            Effect: Allow
            Action: ec2:DescribeVolumes
            Resource: "*"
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
          - Sid: ObserveScaling
            Effect: Allow
            Action:
              - application-autoscaling:DescribeScalableTargets
              - application-autoscaling:DescribeScalingPolicies
              - application-autoscaling:DescribeScheduledActions
            Resource: "*"
          - Sid: ListOtherSpend
            Effect: Allow
            Action:
              - ec2:DescribeCapacityReservations
              - sagemaker:ListApps
              - sagemaker:ListClusters
              - sagemaker:ListNotebookInstances
            Resource: "*"
          - Sid: ObserveOtherSpend
            Effect: Allow
            Action: [sagemaker:DescribeCluster, sagemaker:ListTags]
            Resource:
              - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:cluster/*
              - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
          - Sid: ReadPrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"
          - Sid: ReadSpotPrices
            Effect: Allow
            Action: ec2:DescribeSpotPriceHistory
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
            Action:
              - sagemaker:DescribeInferenceComponent
              - sagemaker:DescribeModelPackage
              - sagemaker:DescribeTrainingJob
            Resource:
              - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:inference-component/*
              - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:training-job/*
              - !Sub arn:${AWS::Partition}:sagemaker:*:*:model-package/*
          - Sid: ObserveCheckpointBuckets
            Effect: Allow
            Action:
              - s3:GetBucketTagging
              - s3:GetBucketVersioning
              - s3:GetLifecycleConfiguration
              - s3:ListBucket
              - s3:ListBucketMultipartUploads
            Resource: !Ref CheckpointBuckets
          - Sid: ObserveCheckpoints
            Effect: Allow
            Action: [s3:GetObject, s3:GetObjectTagging, s3:ListMultipartUploadParts]
            Resource: !Split [",", !Join ["", [!Join ["/*,", !Ref CheckpointBuckets], "/*"]]]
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
            Action:
              - application-autoscaling:DeregisterScalableTarget
              - application-autoscaling:PutScalingPolicy
              - application-autoscaling:PutScheduledAction
              - application-autoscaling:RegisterScalableTarget
            Resource: !Sub arn:${AWS::Partition}:application-autoscaling:*:${AWS::AccountId}:scalable-target/*
            Condition:
              StringEquals:
                application-autoscaling:service-namespace: sagemaker
          - Sid: KeepScalingAlarmsImplied
            Effect: Allow
            Action: [cloudwatch:DeleteAlarms, cloudwatch:DescribeAlarms, cloudwatch:PutMetricAlarm]
            Resource: !Sub arn:${AWS::Partition}:cloudwatch:*:${AWS::AccountId}:alarm:TargetTracking*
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
            # A scope that fails spoils only itself, and the merge names it.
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
                    - ErrorEquals: [Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.SdkClientException]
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
            # Only when it did not run: a second merge would count the sweep twice.
            Retry:
              - ErrorEquals: [Lambda.TooManyRequestsException]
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

  # Slack's buttons: the same code, with a role that can only snooze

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
      Policies:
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
              - !If
                - HasMembers
                - Sid: EnterMembers
                  Effect: Allow
                  Action: sts:AssumeRole
                  Resource: !Sub arn:${AWS::Partition}:iam::*:role/${MemberRole}-buttons
                - !Ref AWS::NoValue
              # END generated

  ButtonsLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasButtons
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-buttons
      RetentionInDays: !Ref RetentionDays

  # Alarms and the dashboard. The Sweep dimension is a schedule's `only`, sorted.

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
  ButtonsUrl:
    Condition: HasButtons
    Description: The Slack app's request URL.
    Value: !GetAtt ButtonsEndpoint.FunctionUrl
  ButtonsRoleArn:
    Condition: HasButtons
    Description: For member.yaml.
    Value: !GetAtt ButtonsRole.Arn
