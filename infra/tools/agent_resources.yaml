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
        - @STATEMENT@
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
        @COPIES@

# An association reaches one region, so a StackSet within this account makes one in each.
AgentInstallers:
  Type: AWS::CloudFormation::StackSet
  Condition: HasAgent
  # An association runs as soon as it is made.
  DependsOn: [AgentPolicy, PermissionToDeployAgent]
  Properties:
    StackSetName: @NAME@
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
            Name: @NAME@
            DocumentType: Command
            UpdateMethod: NewVersion
            Content:
              @DOCUMENT@
        BeforeStop:
          Type: AWS::SSM::Document
          Properties:
            Name: @BEFORE_STOP_NAME@
            DocumentType: Command
            DocumentFormat: JSON
            UpdateMethod: NewVersion
            # Text, so that nothing changes a value's type. The sweeper sends no document that differs from its own.
            Content: |
              @BEFORE_STOP@
        Association:
          Type: AWS::SSM::Association
          Properties:
            AssociationName: @NAME@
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
                - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/@NAME@
                - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/@BEFORE_STOP_NAME@
            - Sid: TagDocument
              Effect: Allow
              Action: [ssm:AddTagsToResource, ssm:ListTagsForResource, ssm:RemoveTagsFromResource]
              Resource: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/@BEFORE_STOP_NAME@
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
                - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:document/@NAME@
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
