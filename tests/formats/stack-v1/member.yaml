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
    Description: The ARNs of your own keys that encrypt what may be downsized. Without its key, an instance is held.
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

Conditions:
  Applies: !Equals [!Ref Apply, "true"]
  HasButtons: !Not [!Equals [!Ref ButtonsRoleArn, ""]]
  HasCheckpoints: !Not [!Equals [!Join ["", !Ref CheckpointBuckets], ""]]
  HasKmsKeys: !Not [!Equals [!Join ["", !Ref KmsKeys], ""]]
  HasOperators: !Not [!Equals [!Join ["", !Ref OperatorRoleArns], ""]]
  PeopleOperate: !And [!Condition HasOperators, !Equals [!Ref OperatorAccess, operate]]
  SomeoneActs: !Or [!Condition Applies, !Condition PeopleOperate]
  UsesKeys: !And [!Condition SomeoneActs, !Condition HasKmsKeys]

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

  # `make permissions` writes the generated blocks from `gpusweep iam`.
  ButtonsRole:
    Type: AWS::IAM::Role
    Condition: HasButtons
    Properties:
      RoleName: !Sub ${RoleName}-buttons
      Description: Lets gpusweep's Slack buttons snooze a resource in this account.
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
