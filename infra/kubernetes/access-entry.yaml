AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Lets gpusweep's roles into one EKS cluster, in the groups that roles.yaml binds. Deploy it in the cluster's account and
  region. The cluster's authentication mode must be API or API_AND_CONFIG_MAP.

Parameters:
  ClusterName:
    Type: String
    Description: The cluster's name in EKS.
    AllowedPattern: ^[0-9A-Za-z][\w-]{0,99}$
    ConstraintDescription: must be a cluster's name, and not its ARN
  RoleArn:
    Type: String
    Description: The SweeperRoleArn output of the gpusweep stack. In a member account, the ARN of the member role there.
    AllowedPattern: ^arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+$
    ConstraintDescription: must be a role's ARN
  ButtonsRoleArn:
    Type: String
    Description: The stack's ButtonsRoleArn output. In a member account, the ARN of the buttons' role there. Blank leaves the buttons out.
    Default: ""
    AllowedPattern: ^(|arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+)$
    ConstraintDescription: must be blank, or a role's ARN
  Apply:
    Type: String
    Description: true also puts the roles in gpusweep-act, without which they can neither suspend nor snooze a workload.
    Default: "false"
    AllowedValues: ["false", "true"]

Conditions:
  Applies: !Equals [!Ref Apply, "true"]
  HasButtons: !Not [!Equals [!Ref ButtonsRoleArn, ""]]

# No access policy: EKS's own either leave out nodes and custom resources, or can read Secrets.
Resources:
  Entry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !Ref RoleArn
      KubernetesGroups: !If [Applies, [gpusweep-read, gpusweep-act], [gpusweep-read]]

  ButtonsEntry:
    Type: AWS::EKS::AccessEntry
    Condition: HasButtons
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !Ref ButtonsRoleArn
      KubernetesGroups: !If [Applies, [gpusweep-read, gpusweep-act], [gpusweep-read]]
