AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The roles through which gpusweep reaches one member account. Deploy it as a StackSet, in one region.
  It starts as a dry run, in which the sweeper's role here can only read.

Parameters:
  SweeperRoleArn:
    Type: String
    Description: The SweeperRoleArn output of the gpusweep stack. Nobody else can assume the member role.
    AllowedPattern: ^arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+$
    ConstraintDescription: must be a role's ARN
  RoleName:
    Type: String
    Description: The same as the gpusweep stack's MemberRole.
    Default: gpusweep-member
    AllowedPattern: ^[\w+=.@-]{1,55}$
    ConstraintDescription: must be a role's name, of at most 55 characters
  Apply:
    Type: String
    Description: true gives the member role the permissions to warn and act.
    Default: "false"
    AllowedValues: ["false", "true"]
  CheckpointBuckets:
    Type: CommaDelimitedList
    Description: The ARNs of the buckets that the policy's checkpoint rules name. The roles can touch no others.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:s3:::[a-z0-9.-]+)$
    ConstraintDescription: must be blank, or buckets' ARNs such as arn:aws:s3:::ml-runs
  KmsKeys:
    Type: CommaDelimitedList
    Description: The ARNs of your own keys that encrypt disks, their copies, endpoints or checkpoints.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+)$
    ConstraintDescription: must be blank, or keys' ARNs
  TagKeys:
    Type: CommaDelimitedList
    Description: The keys of the policy's set_tags, which the roles may write beside gpusweep:status. * allows any.
    Default: ""
  ButtonsRoleArn:
    Type: String
    Description: The ButtonsRoleArn output of the gpusweep stack. Blank makes no RoleName-buttons role.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+)$
    ConstraintDescription: must be blank, or a role's ARN
  OperatorRoleArns:
    Type: CommaDelimitedList
    Description: The roles in which people run the gpusweep command. Blank makes no RoleName-operator role.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+)$
    ConstraintDescription: must be blank, or roles' ARNs
  OperatorAccess:
    Type: String
    Description: read lets those people make dry runs. operate also lets them snooze, undo and act, whatever Apply is.
    Default: read
    AllowedValues: [read, operate]
  InstallAgent:
    Type: String
    Description: true installs gpusweep-agent on instances tagged gpusweep-agent=true. remove takes it off them. false leaves them alone.
    Default: "false"
    AllowedValues: ["false", "true", remove]
  AgentArchive:
    Type: String
    Description: The AgentArchive output of the gpusweep stack.
    Default: ""
    AllowedPattern: ^(|https://s3\.[a-z0-9.-]+/[a-z0-9.-]+(/[\w.-]+)*/gpusweep-agent\.tar\.gz)$
    ConstraintDescription: must be blank or https://s3.REGION.amazonaws.com/BUCKET/FOLDER/gpusweep-agent.tar.gz
  AgentSha256:
    Type: String
    Description: The AgentSha256 output of the gpusweep stack. Instances install nothing else.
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
  AsksHosts: !And [!Condition SomeoneActs, !Equals [!Ref AskHosts, "true"]]
  DecryptsCheckpoints: !And [!Condition HasCheckpoints, !Condition HasKmsKeys]
  HasAgent: !Not [!Equals [!Ref InstallAgent, "false"]]
  HasAgentRegions: !Not [!Equals [!Join ["", !Ref AgentRegions], ""]]
  HasAgentRoles: !Not [!Equals [!Join ["", !Ref AgentRoles], ""]]
  HasButtons: !Not [!Equals [!Ref ButtonsRoleArn, ""]]
  HasCheckpoints: !Not [!Equals [!Join ["", !Ref CheckpointBuckets], ""]]
  HasKmsKeys: !Not [!Equals [!Join ["", !Ref KmsKeys], ""]]
  HasOperators: !Not [!Equals [!Join ["", !Ref OperatorRoleArns], ""]]
  PeopleOperate: !And [!Condition HasOperators, !Equals [!Ref OperatorAccess, operate]]
  RemovesAgent: !Equals [!Ref InstallAgent, remove]
  SavesDisks: !Not [!Equals [!Join ["", !Ref SaveFolders], ""]]
  SavesWithKeys: !And [!Condition SavesDisks, !Condition HasKmsKeys]
  SomeoneActs: !Or [!Condition Applies, !Condition PeopleOperate]
  UsesKeys: !And [!Condition SomeoneActs, !Condition HasKmsKeys]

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

Resources:
  MemberRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Ref RoleName
      Description: What gpusweep's scheduled sweep may do in this account.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Effect: Allow
          Principal:
            AWS: !Ref SweeperRoleArn
          Action: sts:AssumeRole

  # A role of their own, so that CloudTrail tells people from the schedule, and a person can undo after Apply is off.
  OperatorRole:
    Type: AWS::IAM::Role
    Condition: HasOperators
    Properties:
      RoleName: !Sub ${RoleName}-operator
      Description: What people may do in this account with the gpusweep command.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Effect: Allow
          Principal:
            AWS: !Ref OperatorRoleArns
          Action: sts:AssumeRole

  # `make permissions` writes the generated blocks from `gpusweep iam`. They are not indented, so that this file
  # stays within the 51,200 bytes that a request may hold.
  ButtonsRole:
    Type: AWS::IAM::Role
    Condition: HasButtons
    Properties:
      RoleName: !Sub ${RoleName}-buttons
      Description: Lets gpusweep's Slack buttons snooze a resource in this account, and start what gpusweep stopped.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Effect: Allow
          Principal:
            AWS: !Ref ButtonsRoleArn
          Action: sts:AssumeRole
      Policies:
        - PolicyName: snooze
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
            # BEGIN generated: member buttons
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
            # END generated
            # BEGIN generated: member buttons keys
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

  PermissionToCheck:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles:
        - !Ref MemberRole
        - !If [HasOperators, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: LetDoctorSimulate
          Effect: Allow
          Action: [iam:GetRole, iam:SimulatePrincipalPolicy]
          Resource:
            - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${RoleName}
            - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${RoleName}-operator

  PermissionToRead:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles:
        - !Ref MemberRole
        - !If [HasOperators, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member read
        - Sid: ListRegions
          Effect: Allow
          Action: ec2:DescribeRegions
          Resource: "*"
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
        - Sid: ReadSpotPrices
          Effect: Allow
          Action: ec2:DescribeSpotPriceHistory
          Resource: "*"
        # END generated

  PermissionToReadCheckpoints:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasCheckpoints
    Properties:
      Roles:
        - !Ref MemberRole
        - !If [HasOperators, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member checkpoints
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

  # Inline, where the limit is 10,240 characters and not 6,144.
  PermissionToAct:
    Type: AWS::IAM::Policy
    Condition: SomeoneActs
    Properties:
      PolicyName: act
      Roles:
        - !If [Applies, !Ref MemberRole, !Ref AWS::NoValue]
        - !If [PeopleOperate, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member act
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
    Condition: SomeoneActs
    Properties:
      Roles:
        - !If [Applies, !Ref MemberRole, !Ref AWS::NoValue]
        - !If [PeopleOperate, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member scale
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

  # A dry run needs it too, to read the files that say which checkpoint is best.
  PermissionToDecrypt:
    Type: AWS::IAM::ManagedPolicy
    Condition: DecryptsCheckpoints
    Properties:
      Roles:
        - !Ref MemberRole
        - !If [HasOperators, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member decrypt
        - Sid: DecryptCheckpointsImplied
          Effect: Allow
          Action: kms:Decrypt
          Resource: !Ref KmsKeys
          Condition:
            StringLike:
              kms:ViaService: "s3.*"
        # END generated

  PermissionToUseKeys:
    Type: AWS::IAM::ManagedPolicy
    Condition: UsesKeys
    Properties:
      Roles:
        - !If [Applies, !Ref MemberRole, !Ref AWS::NoValue]
        - !If [PeopleOperate, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member keys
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
      Roles:
        - !If [Applies, !Ref MemberRole, !Ref AWS::NoValue]
        - !If [PeopleOperate, !Ref OperatorRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member hosts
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

  PermissionToOperate:
    Type: AWS::IAM::ManagedPolicy
    Condition: PeopleOperate
    Properties:
      Roles: [!Ref OperatorRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        # BEGIN generated: member operate
        - Sid: SnoozeAndTime
          Effect: Allow
          Action: ec2:CreateTags
          Resource:
          - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
          - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
          Condition:
            ForAllValues:StringEquals:
              aws:TagKeys: [gpusweep:snooze-until, gpusweep:stop-at]
            "Null":
              aws:TagKeys: "false"
        - Sid: SnoozeEndpoints
          Effect: Allow
          Action: sagemaker:AddTags
          Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:endpoint/*
          Condition:
            ForAllValues:StringEquals:
              aws:TagKeys: gpusweep:snooze-until
            "Null":
              aws:TagKeys: "false"
        - Sid: SnoozeGroups
          Effect: Allow
          Action: autoscaling:CreateOrUpdateTags
          Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*
          Condition:
            ForAllValues:StringEquals:
              aws:TagKeys: gpusweep:snooze-until
            "Null":
              aws:TagKeys: "false"
        - Sid: SnoozeAndTimeNotebooks
          Effect: Allow
          Action: sagemaker:AddTags
          Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:notebook-instance/*
          Condition:
            ForAllValues:StringEquals:
              aws:TagKeys: [gpusweep:snooze-until, gpusweep:stop-at]
            "Null":
              aws:TagKeys: "false"
        - Sid: ListRuns
          Effect: Allow
          Action: sagemaker:ListTrainingJobs
          Resource: "*"
        - Sid: ObserveRuns
          Effect: Allow
          Action: [sagemaker:DescribeTrainingJob, sagemaker:ListTags]
          Resource: !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:training-job/*
        - Sid: CheckPermissions
          Effect: Allow
          Action: [iam:GetRole, iam:SimulatePrincipalPolicy]
          Resource:
          - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
          - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:user/*
        - !If
          - HasCheckpoints
          - Sid: RestoreCheckpoints
            Effect: Allow
            Action: s3:DeleteObjectVersion
            Resource: !Split [",", !Join ["", [!Join ["/*,", !Ref CheckpointBuckets], "/*"]]]
          - !Ref AWS::NoValue
        # END generated

  # The agent. `make permissions` writes the generated block from infra/tools/agent_resources.yaml and infra/agent.

  # BEGIN generated: member agent
  AgentPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasAgent
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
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

  AgentInstallers:
    Type: AWS::CloudFormation::StackSet
    Condition: HasAgent
    DependsOn: [AgentPolicy, PermissionToDeployAgent]
    Properties:
      StackSetName: gpusweep-member-install-agent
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
              Name: gpusweep-member-install-agent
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
              AssociationName: gpusweep-member-install-agent
              Name: !Ref Document
              Parameters:
                Action: [!Ref Action]
                Archive: [!Ref Archive]
                Sha256: [!Ref Sha256]
              Targets:
                - { Key: "tag:gpusweep-agent", Values: ["true"] }
              ScheduleExpression: rate(6 hours)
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
              - Sid: RunStacks
                Effect: Allow
                Action: cloudformation:*
                Resource: "*"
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
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-member-install-agent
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
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/gpusweep-member-install-agent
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

Outputs:
  AgentPolicyArn:
    Condition: HasAgent
    Description: For the instances' roles that are not in AgentRoles.
    Value: !Ref AgentPolicy
