AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Trama's sandboxes, as Lambda MicroVMs with no execution role

Parameters:
  Name:
    Type: String
    Description: The parent stack's name.
  Code:
    Type: String
    Description: The s3:// address of a zip file with the Dockerfile and the guest.
  BaseImageVersion:
    Type: String
    Description: Of Lambda's base image al2023-1.
  Network:
    Type: String
    AllowedValues: ["off", "*"]
    Description: Whether commands reach the internet.
  WorkerRole:
    Type: String
    Description: The name of the one role that may start sandboxes.

Conditions:
  IsCutOff: !Equals [!Ref Network, "off"]

Resources:
  Image:
    Type: AWS::Serverless::MicrovmImage
    Properties:
      Name: !Sub ${Name}-sandbox
      CodeUri: !Ref Code
      BaseImageArn: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:microvm-image:al2023-1
      BaseImageVersion: !Ref BaseImageVersion
      CpuConfigurations: [{ Architecture: ARM_64 }]
      Resources: [{ MinimumMemoryInMiB: 2048 }]
      # For the build alone. Each MicroVM is given its own connector as it starts.
      EgressNetworkConnectors:
        - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:network-connector:aws-network-connector:INTERNET_EGRESS

  # ---- A MicroVM reaches the internet unless its traffic is sent elsewhere: here, to a network with no way out and no DNS.

  DeadEnd:
    Type: AWS::EC2::VPC
    Condition: IsCutOff
    Properties: { CidrBlock: 10.213.0.0/24, EnableDnsSupport: false }

  DeadEndSubnet:
    Type: AWS::EC2::Subnet
    Condition: IsCutOff
    Properties: { VpcId: !Ref DeadEnd, CidrBlock: 10.213.0.0/24 }

  NoTraffic:
    Type: AWS::EC2::SecurityGroup
    Condition: IsCutOff
    Properties:
      GroupDescription: Lets nothing in or out
      VpcId: !Ref DeadEnd
      # With no rule at all, CloudFormation would leave the default one, which allows everything.
      SecurityGroupEgress: [{ CidrIp: 127.0.0.1/32, IpProtocol: "-1" }]

  ConnectorRole:
    Type: AWS::IAM::Role
    Condition: IsCutOff
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sts:AssumeRole, sts:TagSession]
            Principal: { Service: [lambda.amazonaws.com, network-connectors.lambda.amazonaws.com] }
      Policies:
        - PolicyName: Interfaces
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:CreateNetworkInterface, ec2:CreateTags]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/${DeadEndSubnet}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${NoTraffic}
              - Effect: Allow
                Action: [ec2:DescribeNetworkInterfaces, ec2:DescribeSecurityGroups, ec2:DescribeSubnets]
                Resource: "*"

  Connector:
    Type: AWS::Lambda::NetworkConnector
    Condition: IsCutOff
    Properties:
      Name: !Sub ${Name}-dead-end
      OperatorRole: !GetAtt ConnectorRole.Arn
      Configuration:
        VpcEgressConfiguration:
          SubnetIds: [!Ref DeadEndSubnet]
          SecurityGroupIds: [!GetAtt NoTraffic.GroupId]
          NetworkProtocol: IPv4
          AssociatedComputeResourceTypes: [MicroVm]

  # It has no iam:PassRole, so no MicroVM can be given a role.
  RunSandboxes:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: RunSandboxes
      Roles: [!Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [lambda:RunMicrovm, lambda:CreateMicrovmAuthToken, lambda:TerminateMicrovm]
            Resource: [!Ref Image, !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:microvm:*"]
          - Effect: Allow
            Action: lambda:PassNetworkConnector
            Resource: "*"

Outputs:
  ImageArn:
    Value: !Ref Image
  Egress:
    Value: !If
      - IsCutOff
      - !GetAtt Connector.Arn
      - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:network-connector:aws-network-connector:INTERNET_EGRESS
