AWSTemplateFormatVersion: "2010-09-09"
Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
Description: Trama, a workspace where people and AI agents share rooms

Parameters:
  Domain:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[a-z0-9-]+(\.[a-z0-9-]+)+$
    Description: A host name of your own. Empty means CloudFront's.
  DomainCertificate:
    Type: String
    Default: ""
    AllowedPattern: ^$|^arn:[a-z-]+:acm:us-east-1:.+$
    Description: ARN of an ACM certificate for it, which CloudFront takes only from us-east-1.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@ ]+@[^@ ]+$
    Description: Who is told of alarms. Empty means nobody.
  Dashboard:
    Type: String
    Default: "off"
    AllowedValues: ["on", "off"]
    Description: A CloudWatch dashboard, which costs $3 a month beyond an account's first three.
  NewerKeys:
    Type: String
    Default: ""
    Description: Name or ARN of a secret with signing keys that replace the first, newest first, with spaces between.
  Model:
    Type: String
    Default: bedrock/global.amazon.nova-2-lite-v1:0
    AllowedPattern: ^$|^(openai|anthropic|bedrock)/.+$
    Description: The default model, as provider/name. Empty means none.
  Models:
    Type: String
    Default: ""
    Description: More models, and their aliases, limits and prices, as the JSON of TRAMA_MODELS.
  ModelTimeout:
    Type: Number
    Default: 180
    MinValue: 1
    MaxValue: 600
    Description: For how many seconds a model may say nothing.
  ModelBaseUrl:
    Type: String
    Default: ""
    AllowedPattern: ^$|^https?://.+$
    Description: Base URL of an OpenAI-compatible server. Empty means OpenAI.
  ModelKeySecret:
    Type: String
    Default: ""
    Description: Name or ARN of a Secrets Manager secret that holds that server's API key. Empty means no key.
  AnthropicBaseUrl:
    Type: String
    Default: ""
    AllowedPattern: ^$|^https?://.+$
    Description: Base URL of a server of the Messages API. Empty means Anthropic.
  AnthropicKeySecret:
    Type: String
    Default: ""
    Description: The same as ModelKeySecret, for that server.
  WebSearchProvider:
    Type: String
    Default: auto
    AllowedValues: [auto, china, duckduckgo, wikipedia, baidu, so360]
    Description: What the search tool asks.
  SkillSigners:
    Type: String
    Default: ""
    Description: Whose signatures skills may carry, as NAME=KEY with commas between.
  MonthlyCredits:
    Type: Number
    Default: 5000
    MinValue: 0
    MaxValue: 1000000000
    Description: Each workspace's monthly budget for models, in US cents, until its admins set another.
  GitHubApiUrl:
    Type: String
    Default: https://api.github.com
    AllowedPattern: ^https?://.+$
    Description: Where links get their state.
  SandboxCode:
    Type: String
    Default: ""
    AllowedPattern: ^$|^s3://.+$
    Description: The s3:// address of the sandbox's image, as a zip file. Empty means that agents run no commands.
  SandboxUse:
    Type: String
    Default: auto
    AllowedValues: [auto, "on"]
    Description: With on, outsiders' agents get sandboxes too, which no budget counts.
  SandboxBaseImageVersion:
    Type: String
    Default: "0"
    Description: The version of Lambda's base image for MicroVMs.
  SandboxNetwork:
    Type: String
    Default: "off"
    AllowedValues: ["off", "*"]
    Description: Whether those commands reach the internet.
  AppsDomain:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[a-z0-9-]+(\.[a-z0-9-]+)+$
    Description: A domain of its own for apps, each at a name beneath it. Empty means no apps.
  AppsCertificate:
    Type: String
    Default: ""
    Description: ARN of an ACM certificate in this region for all names beneath that domain.
  MailFrom:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@ ]+@[^@ ]+$
    Description: An address that SES has verified, to send e-mail from. Empty means no e-mail.
  Registration:
    Type: String
    Default: invite
    AllowedValues: [invite, open]
    Description: Whether an account needs an invitation.
  Founders:
    Type: String
    Default: ""
    Description: The addresses of founders other than the first owner, with commas between.
  OwnWorkspaces:
    Type: String
    Default: ""
    Description: The ids of more workspaces that are not outsiders', with commas between.
  Plans:
    Type: String
    Default: "off"
    AllowedValues: ["on", "off"]
    Description: Whether workspaces other than the founders' are held to plans.
  FreeCredits: { Type: Number, Default: 100, MinValue: 0, Description: For one outsider each month. }
  FreeCreditsInAll: { Type: Number, Default: 10000, MinValue: 0, Description: For all of them together. }
  ProCredits: { Type: Number, Default: 2000, MinValue: 0, Description: For a seat each month. }
  MaxCredits: { Type: Number, Default: 10000, MinValue: 0, Description: For a seat each month. }
  PackCredits: { Type: Number, Default: 1000, MinValue: 0, Description: In one pack. }
  OutreachFrom:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@ ]+@[^@ ]+$
    Description: The verified sender of founders' e-mail. Empty means MailFrom.
  OutreachReplyTo:
    Type: String
    Default: ""
    AllowedPattern: ^$|^[^@ ]+@[^@ ]+$
    Description: Where replies to it go. Empty means to the founder who wrote.
  StripePrices:
    Type: String
    Default: ""
    Description: What is for sale, as pro=PRICE,max=PRICE,pack=PRICE. Empty means nothing.
  StripeSecret:
    Type: String
    Default: ""
    Description: Name or ARN of a Secrets Manager secret whose JSON has Stripe's key and webhookSecret.
  RateLimit:
    Type: String
    Default: "on"
    AllowedValues: ["on", "off"]
    Description: Whether callers are rate limited.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: Give the same value to sam build and sam deploy.
  ChatResponseMode:
    Type: String
    Default: stream
    AllowedValues: [stream, buffered]
    Description: Buffered, which ends a chat request at 29 seconds, is for emulators that cannot stream.
  MaxLongPolls:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Concurrency reserved for mention polls, and so their ceiling. 0 means neither.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 7, 14, 30, 90, 180, 365]
    Description: How long function logs are kept.

Rules:
  DomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref Domain, ""]]
    Assertions:
      - { Assert: !Not [!Equals [!Ref DomainCertificate, ""]], AssertDescription: Domain needs DomainCertificate. }

Conditions:
  HasDomain: !Not [!Equals [!Ref Domain, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref Dashboard, "on"]
  HasNewerKeys: !Not [!Equals [!Ref NewerKeys, ""]]
  ChatStreams: !Equals [!Ref ChatResponseMode, stream]
  ChatBuffers: !Not [!Condition ChatStreams]
  HasModelKey: !Not [!Equals [!Ref ModelKeySecret, ""]]
  HasAnthropicKey: !Not [!Equals [!Ref AnthropicKeySecret, ""]]
  HasSandbox: !Not [!Equals [!Ref SandboxCode, ""]]
  ServesApps: !And [!Not [!Equals [!Ref AppsDomain, ""]], !Not [!Equals [!Ref AppsCertificate, ""]]]
  SendsMail: !Not [!Equals [!Ref MailFrom, ""]]
  HasOutreachSender: !Not [!Equals [!Ref OutreachFrom, ""]]
  HasStripe: !Not [!Equals [!Ref StripeSecret, ""]]
  CapsLongPolls: !Not [!Equals [!Ref MaxLongPolls, "0"]]

Mappings:
  # A wrong method has to reach the function too, which answers 405.
  HttpRoutes:
    Auth:
      Keys:
        - ANY /api/v1/auth/{proxy+}
        - ANY /oauth/{proxy+}
        - GET /.well-known/oauth-authorization-server
        - GET /.well-known/oauth-protected-resource
        - GET /.well-known/oauth-protected-resource/api/mcp
        - ANY /api/v1/me
        - ANY /api/v1/stripe/events
    Channels:
      Keys:
        - ANY /api/v1/channels
        - ANY /api/v1/channels/{proxy+}
        - ANY /api/v1/threads/{proxy+}
        - ANY /api/v1/messages/{proxy+}
        - ANY /api/v1/artifacts/{artifact_id}/address
        - ANY /api/v1/emoji
        - ANY /api/v1/emoji/{proxy+}
        - ANY /api/v1/hooks/{token}
        - ANY /api/v1/github/{workspace}
        - ANY /api/v1/message-link
        - ANY /api/v1/search
        - ANY /api/v1/me/unread
        - ANY /api/v1/me/wake
    Mentions:
      Keys: [ANY /api/v1/me/mentions]
    Tasks:
      Keys: [ANY /api/v1/tasks, "ANY /api/v1/tasks/{proxy+}", ANY /api/v1/docs, "ANY /api/v1/docs/{proxy+}"]
    Runtime:
      Keys:
        - ANY /api/v1/runtime/{proxy+}
        - ANY /api/v1/runs/{proxy+}
        - ANY /api/v1/mcp/{proxy+}
        - ANY /api/v1/tools
        - ANY /api/v1/tools/{proxy+}
        - ANY /api/v1/tool-invocations/{proxy+}
        - ANY /api/v1/tool-approvals/{proxy+}
        - ANY /api/v1/workflows
        - ANY /api/v1/workflows/{proxy+}
        - ANY /api/v1/skills
        - ANY /api/v1/skills/{proxy+}
    Status:
      Keys:
        - ANY /api/v1/memory/{proxy+}
        - ANY /api/v1/usage/{proxy+}
        - ANY /api/v1/models
        - ANY /api/v1/models/{proxy+}
        - ANY /api/v1/status
        - ANY /api/v1/status/page
        - ANY /api/v1/ready
        - GET /ready
    Web:
      Keys:
        - GET /
        - GET /login
        - GET /join
        - POST /session
        - GET /assets/{file+}
        - ANY /w/{page+}
        - GET /admin/{page+}
        - ANY /unsubscribe/{key}
    Mcp:
      Keys: [$default, GET /api/v1/docs/json, GET /api/v1/docs/openapi.json]
  JobAlarms:
    Overdue: { Periods: 3, Description: Jobs have kept waiting for the sweep for fifteen minutes }
    Parked: { Periods: 1, Description: A job is out of attempts }
  ManagedByAws:
    CloudFront:
      CachingDisabled: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
      AllViewerExceptHostHeader: b689b0a8-53d0-40ab-baf2-68738e2966ac

Globals:
  Function:
    # Built from the workspace root, all binaries share one feature set and one build of the SDK.
    CodeUri: .
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: 512
    Timeout: 29 # an HTTP API gives up at 30
    LoggingConfig: { LogFormat: JSON }
    Environment:
      Variables:
        AWS_LAMBDA_HTTP_IGNORE_STAGE_IN_PATH: "true"
        TRAMA_TABLE: !Ref Table
        TRAMA_BUCKET: !Ref Bucket
        TRAMA_JOBS_QUEUE_URL: !Ref JobsQueue
        TRAMA_RUNS_QUEUE_URL: !Ref RunsQueue
        TRAMA_STACK: !Ref AWS::StackName
        TRAMA_SECRET: !If
          - HasNewerKeys
          - !Sub "{{resolve:secretsmanager:${NewerKeys}}} {{resolve:secretsmanager:${SigningSecret}}}"
          - !Sub "{{resolve:secretsmanager:${SigningSecret}}}"
        TRAMA_PUBLIC_URL: !If [HasDomain, !Sub "https://${Domain}", !Sub "https://${Distribution.DomainName}"]
        TRAMA_WAKE_URL: !Sub wss://${WakeApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
        TRAMA_WAKE_ENDPOINT: !Sub https://${WakeApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/websocket
        TRAMA_MODEL: !Ref Model
        TRAMA_MODELS: !Ref Models
        # For all, so that none can fall back to a provider that the operator has not chosen.
        OPENAI_BASE_URL: !Ref ModelBaseUrl
        ANTHROPIC_BASE_URL: !Ref AnthropicBaseUrl
        TRAMA_MODEL_TIMEOUT: !Ref ModelTimeout
        WEB_SEARCH_PROVIDER: !Ref WebSearchProvider
        TRAMA_SKILL_SIGNERS: !Ref SkillSigners
        TRAMA_MONTHLY_CREDITS: !Ref MonthlyCredits
        GITHUB_API_URL: !Ref GitHubApiUrl
        TRAMA_SANDBOX: !Ref SandboxUse
        TRAMA_SANDBOX_IMAGE: !If [HasSandbox, !GetAtt Sandbox.Outputs.ImageArn, ""]
        TRAMA_SANDBOX_EGRESS: !If [HasSandbox, !GetAtt Sandbox.Outputs.Egress, ""]
        TRAMA_SANDBOX_NETWORK: !Ref SandboxNetwork
        TRAMA_APPS_URL: !If [ServesApps, !Sub "https://${AppsDomain}", ""]
        TRAMA_MAIL_FROM: !Ref MailFrom
        TRAMA_REGISTRATION: !Ref Registration
        TRAMA_FOUNDERS: !Ref Founders
        TRAMA_OWN_WORKSPACES: !Ref OwnWorkspaces
        TRAMA_PLANS: !Ref Plans
        TRAMA_FREE_CREDITS: !Ref FreeCredits
        TRAMA_FREE_CREDITS_IN_ALL: !Ref FreeCreditsInAll
        TRAMA_PRO_CREDITS: !Ref ProCredits
        TRAMA_MAX_CREDITS: !Ref MaxCredits
        TRAMA_PACK_CREDITS: !Ref PackCredits
        TRAMA_OUTREACH_FROM: !Ref OutreachFrom
        TRAMA_OUTREACH_REPLY_TO: !Ref OutreachReplyTo
        TRAMA_STRIPE_PRICES: !Ref StripePrices
        TRAMA_RATE_LIMIT: !Ref RateLimit

Resources:
  # ---- State. The table, the bucket and the signing secret outlive the stack.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain # a failed first deployment could not delete a protected table either
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: shard, AttributeType: S }
        - { AttributeName: due, AttributeType: "N" }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - { AttributeName: shard, KeyType: HASH }
            - { AttributeName: due, KeyType: RANGE }
          Projection: { ProjectionType: KEYS_ONLY }
      TimeToLiveSpecification: { AttributeName: ttl, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      # What is erased stays for as long as the table can be taken back to a time that names it.
      VersioningConfiguration: { Status: Enabled }
      LifecycleConfiguration:
        Rules:
          - { Status: Enabled, NoncurrentVersionExpiration: { NoncurrentDays: 35 }, ExpiredObjectDeleteMarker: true }
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  SigningSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Trama's signing keys derive from this
      GenerateSecretString: { PasswordLength: 64, ExcludePunctuation: true }

  SetupToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Makes its holder the first owner of Trama
      GenerateSecretString: { PasswordLength: 40, ExcludePunctuation: true }

  # Standard queues: FIFO would hold a session for the whole visibility timeout after a crash.
  Fn::ForEach::Queues:
    - Name
    - [Jobs, Runs]
    - ${Name}Queue:
        Type: AWS::SQS::Queue
        Properties:
          VisibilityTimeout: 5400 # six worker timeouts; recovery comes from the sweep, not redelivery
          RedrivePolicy:
            deadLetterTargetArn: !GetAtt [!Sub "${Name}DeadLetters", Arn]
            maxReceiveCount: 5
      ${Name}DeadLetters:
        Type: AWS::SQS::Queue
        Properties:
          MessageRetentionPeriod: 1209600

  # ---- Functions

  AuthFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-auth } }
    Properties:
      Role: !GetAtt AuthRole.Arn
      LoggingConfig: { LogGroup: !Ref AuthLogs }
      MemorySize: 1024 # CPU grows with memory, and password hashing needs it
      Environment:
        Variables:
          TRAMA_SETUP_TOKEN: !Sub "{{resolve:secretsmanager:${SetupToken}}}"
          STRIPE_WEBHOOK_SECRET: !If [HasStripe, !Sub "{{resolve:secretsmanager:${StripeSecret}:SecretString:webhookSecret}}", ""]

  ChannelsFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-channels } }
    Properties:
      Role: !GetAtt ChannelsRole.Arn
      LoggingConfig: { LogGroup: !Ref ChannelsLogs }

  # The same binary again, so that waiting is billed at the smallest size and can be capped apart from posts.
  MentionsFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-channels } }
    Properties:
      Role: !GetAtt MentionsRole.Arn
      LoggingConfig: { LogGroup: !Ref MentionsLogs }
      MemorySize: 128
      ReservedConcurrentExecutions: !If [CapsLongPolls, !Ref MaxLongPolls, !Ref AWS::NoValue]

  TasksFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-tasks } }
    Properties:
      Role: !GetAtt TasksRole.Arn
      LoggingConfig: { LogGroup: !Ref TasksLogs }

  RuntimeFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-runtime } }
    Properties:
      Role: !GetAtt RuntimeRole.Arn
      LoggingConfig: { LogGroup: !Ref RuntimeLogs }

  McpFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-mcp } }
    Properties:
      Role: !GetAtt McpRole.Arn
      LoggingConfig: { LogGroup: !Ref McpLogs }
      Environment:
        Variables:
          STRIPE_SECRET_KEY: !If [HasStripe, !Sub "{{resolve:secretsmanager:${StripeSecret}:SecretString:key}}", ""]

  WebFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-web } }
    Properties:
      Role: !GetAtt WebRole.Arn
      LoggingConfig: { LogGroup: !Ref WebLogs }
      Environment:
        Variables:
          STRIPE_SECRET_KEY: !If [HasStripe, !Sub "{{resolve:secretsmanager:${StripeSecret}:SecretString:key}}", ""]

  WakeFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-wake } }
    Properties:
      Role: !GetAtt WakeRole.Arn
      LoggingConfig: { LogGroup: !Ref WakeLogs }

  ChatFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-chat } }
    Properties:
      Role: !GetAtt ChatRole.Arn
      LoggingConfig: { LogGroup: !Ref ChatLogs }
      Timeout: 900
      Environment:
        Variables:
          TRAMA_RESPONSE_MODE: !Ref ChatResponseMode
          OPENAI_API_KEY: !If [HasModelKey, !Sub "{{resolve:secretsmanager:${ModelKeySecret}}}", ""]
          ANTHROPIC_API_KEY: !If [HasAnthropicKey, !Sub "{{resolve:secretsmanager:${AnthropicKeySecret}}}", ""]

  # The chat binary again, for its routes that need no streaming. It has the keys so that it can try them.
  StatusFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-chat } }
    Properties:
      Role: !GetAtt StatusRole.Arn
      LoggingConfig: { LogGroup: !Ref StatusLogs }
      Environment:
        Variables:
          OPENAI_API_KEY: !If [HasModelKey, !Sub "{{resolve:secretsmanager:${ModelKeySecret}}}", ""]
          ANTHROPIC_API_KEY: !If [HasAnthropicKey, !Sub "{{resolve:secretsmanager:${AnthropicKeySecret}}}", ""]

  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: rust-cargolambda, BuildProperties: { Binary: trama-worker } }
    DependsOn: ReceiveJobs # Lambda checks the role when it creates a queue mapping
    Properties:
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig: { LogGroup: !Ref WorkerLogs }
      Timeout: 900
      RecursiveLoop: Allow # jobs send jobs, and Lambda would cut the chain after about 16
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 } # the next sweep is the retry
      Environment:
        Variables:
          OPENAI_API_KEY: !If [HasModelKey, !Sub "{{resolve:secretsmanager:${ModelKeySecret}}}", ""]
          ANTHROPIC_API_KEY: !If [HasAnthropicKey, !Sub "{{resolve:secretsmanager:${AnthropicKeySecret}}}", ""]
          TRAMA_SES_CONFIGURATION_SET: !If [SendsMail, !Ref MailSettings, ""]
      Events:
        Jobs:
          Type: SQS
          Properties:
            Queue: !GetAtt JobsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
        Runs:
          Type: SQS
          Properties:
            Queue: !GetAtt RunsQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"sweep":true}'

  # ---- What SES says of each e-mail afterwards

  MailSettings:
    Type: AWS::SES::ConfigurationSet
    Condition: SendsMail

  MailEvents:
    Type: AWS::SES::ConfigurationSetEventDestination
    Condition: SendsMail
    Properties:
      ConfigurationSetName: !Ref MailSettings
      EventDestination:
        Enabled: true
        MatchingEventTypes: [SEND, DELIVERY, BOUNCE, COMPLAINT]
        EventBridgeDestination:
          EventBusArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default

  # Through the queue, so that a complaint which meets a failure is tried again.
  MailRule:
    Type: AWS::Events::Rule
    Condition: SendsMail
    Properties:
      EventPattern: { source: [aws.ses], detail: { mail: { tags: { "ses:configuration-set": [!Ref MailSettings] } } } }
      Targets: [{ Id: worker, Arn: !GetAtt JobsQueue.Arn }]

  MailRulePermission:
    Type: AWS::SQS::QueuePolicy
    Condition: SendsMail
    Properties:
      Queues: [!Ref JobsQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt JobsQueue.Arn
            Condition: { ArnEquals: { "aws:SourceArn": !GetAtt MailRule.Arn } }

  # ---- Permissions. A role starts with its own log group; each policy below names the roles that need more.

  Fn::ForEach::Roles:
    - Name
    - [Auth, Channels, Mentions, Tasks, Runtime, Status, Mcp, Web, Wake, Chat, Worker]
    - ${Name}Logs:
        Type: AWS::Logs::LogGroup
        Properties:
          LogGroupName: !Sub /trama/${AWS::StackName}/${Name}
          RetentionInDays: !Ref LogRetentionDays
      ${Name}Role:
        Type: AWS::IAM::Role
        Properties:
          AssumeRolePolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }
          Policies:
            - PolicyName: Base
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Effect: Allow
                    Action: [logs:CreateLogStream, logs:PutLogEvents]
                    Resource: !GetAtt [!Sub "${Name}Logs", Arn]
                  # Reading is not enough even for a poll: it counts against a rate limit.
                  - Effect: Allow
                    Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem]
                    Resource: !GetAtt Table.Arn

  # A transaction has no action of its own: IAM checks each item in it.
  Transact:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: Transact
      Roles:
        - !Ref AuthRole
        - !Ref ChannelsRole
        - !Ref TasksRole
        - !Ref RuntimeRole
        - !Ref StatusRole
        - !Ref McpRole
        - !Ref WebRole
        - !Ref WakeRole
        - !Ref ChatRole
        - !Ref WorkerRole
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:DeleteItem
            Resource: !GetAtt Table.Arn

  FindDueJobs:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: FindDueJobs
      Roles: [!Ref McpRole, !Ref WebRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub ${Table.Arn}/index/due

  LargeValues:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: LargeValues
      Roles:
        - !Ref AuthRole
        - !Ref ChannelsRole
        - !Ref MentionsRole
        - !Ref TasksRole
        - !Ref RuntimeRole
        - !Ref StatusRole
        - !Ref McpRole
        - !Ref WebRole
        - !Ref ChatRole
        - !Ref WorkerRole
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: !Sub ${Bucket.Arn}/values/*
          # Without it, S3 answers 403 and not 404 for what has just been erased.
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn

  Erase:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: Erase
      Roles: [!Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:Scan
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub ${Bucket.Arn}/values/*

  # Limited by sender and not by identity, since a sender may be verified by its domain. SES always gives the
  # sender; IfExists is for emulators, which do not.
  SendMail:
    Type: AWS::IAM::Policy
    Condition: SendsMail
    Properties:
      PolicyName: SendMail
      Roles: [!Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ses:SendEmail
            Resource: "*"
            Condition:
              StringEqualsIfExists:
                "ses:FromAddress": [!Ref MailFrom, !If [HasOutreachSender, !Ref OutreachFrom, !Ref MailFrom]]

  # An inference profile needs the model too, in whichever region it sends a call to.
  CallBedrock:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: CallBedrock
      Roles: [!Ref ChatRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: bedrock:InvokeModelWithResponseStream
            Resource:
              - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:application-inference-profile/*

  SendJobs:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: SendJobs
      Roles:
        - !Ref AuthRole
        - !Ref ChannelsRole
        - !Ref TasksRole
        - !Ref RuntimeRole
        - !Ref StatusRole
        - !Ref McpRole
        - !Ref WebRole
        - !Ref ChatRole
        - !Ref WorkerRole
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: [!GetAtt JobsQueue.Arn, !GetAtt RunsQueue.Arn]

  ReceiveJobs:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: ReceiveJobs
      Roles: [!Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
            Resource: [!GetAtt JobsQueue.Arn, !GetAtt RunsQueue.Arn]

  Ping:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: Ping
      Roles: [!Ref ChannelsRole, !Ref RuntimeRole, !Ref McpRole, !Ref WebRole, !Ref WakeRole, !Ref ChatRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:ManageConnections
            Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WakeApi}/websocket/POST/@connections/*

  # ---- The HTTP API. Functions know the public URL, which comes from CloudFront, which names the APIs. So an API
  # may not name a function, as SAM's Api and HttpApi do: routes are resources of their own.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true

  Fn::ForEach::HttpFunctions:
    - Name
    - [Auth, Channels, Mentions, Tasks, Runtime, Status, Mcp, Web]
    - ${Name}Integration:
        Type: AWS::ApiGatewayV2::Integration
        Properties:
          ApiId: !Ref HttpApi
          IntegrationType: AWS_PROXY
          IntegrationUri: !GetAtt [!Sub "${Name}Function", Arn]
          PayloadFormatVersion: "2.0"
      ${Name}Permission:
        Type: AWS::Lambda::Permission
        Properties:
          Action: lambda:InvokeFunction
          FunctionName: !GetAtt [!Sub "${Name}Function", Arn]
          Principal: apigateway.amazonaws.com
          SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*
      Fn::ForEach::Routes:
        - Key
        - !FindInMap [HttpRoutes, !Ref Name, Keys]
        - Route&{Key}:
            Type: AWS::ApiGatewayV2::Route
            Properties:
              ApiId: !Ref HttpApi
              RouteKey: !Ref Key
              Target: !Join [/, [integrations, Ref: !Sub "${Name}Integration"]]

  # ---- The chat API. Only a REST API streams. It also renames WWW-Authenticate, so nothing else lives here.

  ChatApi:
    Type: AWS::ApiGateway::RestApi
    Properties:
      Name: !Sub ${AWS::StackName}-chat
      EndpointConfiguration: { Types: [REGIONAL] } # an edge endpoint drops a stream idle for 30 s

  ApiPath:
    Type: AWS::ApiGateway::Resource
    Properties: { RestApiId: !Ref ChatApi, ParentId: !GetAtt ChatApi.RootResourceId, PathPart: api }

  VersionPath:
    Type: AWS::ApiGateway::Resource
    Properties: { RestApiId: !Ref ChatApi, ParentId: !Ref ApiPath, PathPart: v1 }

  ChatPath:
    Type: AWS::ApiGateway::Resource
    Properties: { RestApiId: !Ref ChatApi, ParentId: !Ref VersionPath, PathPart: chat }

  ChatProxyPath:
    Type: AWS::ApiGateway::Resource
    Properties: { RestApiId: !Ref ChatApi, ParentId: !Ref ChatPath, PathPart: "{proxy+}" }

  Fn::ForEach::ChatMethods:
    - Name
    - [Chat, ChatProxy]
    - ${Name}Method:
        Type: AWS::ApiGateway::Method
        Properties:
          RestApiId: !Ref ChatApi
          ResourceId: { Ref: !Sub "${Name}Path" }
          HttpMethod: ANY
          AuthorizationType: NONE
          Integration:
            Type: AWS_PROXY
            IntegrationHttpMethod: POST
            ResponseTransferMode: !If [ChatStreams, STREAM, BUFFERED]
            TimeoutInMillis: !If [ChatStreams, 900000, 29000]
            Uri: !If
              - ChatStreams
              - !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2021-11-15/functions/${ChatFunction.Arn}/response-streaming-invocations
              - !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ChatFunction.Arn}/invocations

  ChatPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !GetAtt ChatFunction.Arn
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ChatApi}/*

  # A deployment is a snapshot, taken once, so each mode has its own. Rename both after editing the methods.
  StreamingDeployment:
    Type: AWS::ApiGateway::Deployment
    Condition: ChatStreams
    DependsOn: [ChatMethod, ChatProxyMethod]
    Properties: { RestApiId: !Ref ChatApi }

  BufferedDeployment:
    Type: AWS::ApiGateway::Deployment
    Condition: ChatBuffers
    DependsOn: [ChatMethod, ChatProxyMethod]
    Properties: { RestApiId: !Ref ChatApi }

  ChatStage:
    Type: AWS::ApiGateway::Stage
    Properties:
      RestApiId: !Ref ChatApi
      StageName: live
      DeploymentId: !If [ChatStreams, !Ref StreamingDeployment, !Ref BufferedDeployment]

  # ---- The doorbell

  WakeApi:
    Type: AWS::Serverless::WebSocketApi
    Properties:
      Name: !Sub ${AWS::StackName}-wake
      StageName: websocket # realtime-js appends /websocket, and a path after the stage is refused
      RouteSelectionExpression: $request.body.event
      Routes:
        $connect: { FunctionArn: !GetAtt WakeFunction.Arn }
        $disconnect: { FunctionArn: !GetAtt WakeFunction.Arn }
        $default: { FunctionArn: !GetAtt WakeFunction.Arn }

  # ---- Sandboxes, and the apps that are built in them

  Sandbox:
    Type: AWS::Serverless::Application
    Condition: HasSandbox
    Properties:
      Location: infra/sandbox/template.yaml
      Parameters:
        Name: !Ref AWS::StackName
        Code: !Ref SandboxCode
        BaseImageVersion: !Ref SandboxBaseImageVersion
        Network: !Ref SandboxNetwork
        WorkerRole: !Ref WorkerRole

  # An API of its own, so that no path under the apps' domain reaches another function.
  AppsApi:
    Type: AWS::ApiGatewayV2::Api
    Condition: ServesApps
    Properties:
      Name: !Sub ${AWS::StackName}-apps
      ProtocolType: HTTP
      Target: !GetAtt WebFunction.Arn
      DisableExecuteApiEndpoint: true

  AppsPermission:
    Type: AWS::Lambda::Permission
    Condition: ServesApps
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !GetAtt WebFunction.Arn
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${AppsApi}/*

  AppsDomainName:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: ServesApps
    Properties:
      DomainName: !Sub "*.${AppsDomain}"
      DomainNameConfigurations: [{ CertificateArn: !Ref AppsCertificate, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2 }]

  AppsMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: ServesApps
    Properties: { ApiId: !Ref AppsApi, DomainName: !Ref AppsDomainName, Stage: $default }

  # ---- One host name for the HTTP and chat APIs

  ResponseHeaders:
    Type: AWS::CloudFront::ResponseHeadersPolicy
    Properties:
      ResponseHeadersPolicyConfig:
        Name: !Sub ${AWS::StackName}-${AWS::Region}
        CustomHeadersConfig:
          Items:
            # API Gateway may rename a function's own challenge, and MCP clients look for one.
            - { Header: WWW-Authenticate, Value: Bearer, Override: false }

  Distribution:
    Type: AWS::CloudFront::Distribution
    Metadata: { cfn-lint: { config: { ignore_checks: [W1030] } } } # a rule keeps the empty certificate from being used
    Properties:
      DistributionConfig:
        Enabled: true
        Comment: !Ref AWS::StackName
        HttpVersion: http2and3
        Aliases: !If [HasDomain, [!Ref Domain], !Ref AWS::NoValue]
        ViewerCertificate: !If
          - HasDomain
          - { AcmCertificateArn: !Ref DomainCertificate, SslSupportMethod: sni-only, MinimumProtocolVersion: TLSv1.2_2021 }
          - !Ref AWS::NoValue
        # One attempt each: CloudFront would otherwise repeat a GET that timed out.
        Origins:
          - Id: http
            DomainName: !Sub ${HttpApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            ConnectionAttempts: 1
            CustomOriginConfig:
              { OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2], OriginReadTimeout: 35 }
          - Id: chat
            DomainName: !Sub ${ChatApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            OriginPath: /live # spelled out, as the stage depends on the function
            ConnectionAttempts: 1
            CustomOriginConfig:
              { OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2], OriginReadTimeout: 120 }
        DefaultCacheBehavior:
          TargetOriginId: http
          ViewerProtocolPolicy: https-only
          AllowedMethods: [GET, HEAD, OPTIONS, PUT, PATCH, POST, DELETE]
          CachePolicyId: !FindInMap [ManagedByAws, CloudFront, CachingDisabled]
          OriginRequestPolicyId: !FindInMap [ManagedByAws, CloudFront, AllViewerExceptHostHeader]
          ResponseHeadersPolicyId: !Ref ResponseHeaders
        # Two patterns, since /api/v1/chat* would also take unknown paths away from the JSON 404.
        CacheBehaviors:
          - PathPattern: /api/v1/chat
            TargetOriginId: chat
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS, PUT, PATCH, POST, DELETE]
            CachePolicyId: !FindInMap [ManagedByAws, CloudFront, CachingDisabled]
            OriginRequestPolicyId: !FindInMap [ManagedByAws, CloudFront, AllViewerExceptHostHeader]
            ResponseHeadersPolicyId: !Ref ResponseHeaders
          - PathPattern: /api/v1/chat/*
            TargetOriginId: chat
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS, PUT, PATCH, POST, DELETE]
            CachePolicyId: !FindInMap [ManagedByAws, CloudFront, CachingDisabled]
            OriginRequestPolicyId: !FindInMap [ManagedByAws, CloudFront, AllViewerExceptHostHeader]
            ResponseHeadersPolicyId: !Ref ResponseHeaders
        # These are otherwise cached for 10 s, and a 404 here depends on who asks.
        CustomErrorResponses:
          - { ErrorCode: 404, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 414, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 500, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 501, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 502, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 503, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 504, ErrorCachingMinTTL: 0 }

  # ---- Watching. docs/operating.md says what to do about each alarm.

  Alarms:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail }

  Fn::ForEach::QueueAlarms:
    - Name
    - [Jobs, Runs]
    - ${Name}DeadLettersAlarm:
        Type: AWS::CloudWatch::Alarm
        Properties:
          AlarmDescription: A message has failed five times
          Namespace: AWS/SQS
          MetricName: ApproximateNumberOfMessagesVisible
          Dimensions: [{ Name: QueueName, Value: !GetAtt [!Sub "${Name}DeadLetters", QueueName] }]
          Statistic: Maximum
          Period: 300
          EvaluationPeriods: 1
          ComparisonOperator: GreaterThanThreshold
          Threshold: 0
          TreatMissingData: ignore # a queue that is left alone stops reporting
          AlarmActions: [!Ref Alarms]

  Fn::ForEach::JobAlarms:
    - Name
    - [Overdue, Parked]
    - ${Name}JobsAlarm:
        Type: AWS::CloudWatch::Alarm
        Properties:
          AlarmDescription: !FindInMap [JobAlarms, !Ref Name, Description]
          Namespace: Trama
          MetricName: !Sub ${Name}Jobs
          Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
          Statistic: Sum
          Period: 300
          EvaluationPeriods: !FindInMap [JobAlarms, !Ref Name, Periods]
          ComparisonOperator: GreaterThanThreshold
          Threshold: 0
          TreatMissingData: notBreaching
          AlarmActions: [!Ref Alarms]

  SweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The worker has not run for fifteen minutes
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{ Name: FunctionName, Value: !Ref WorkerFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]

  Overview:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "properties": {"title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiId", "${HttpApi}"], [".", "4xx", ".", "."], [".", "5xx", ".", "."],
            [".", "Count", "ApiName", "${AWS::StackName}-chat"], [".", "5XXError", ".", "."]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Latency", "region": "${AWS::Region}", "stat": "p50", "metrics": [
            ["AWS/ApiGateway", "Latency", "ApiId", "${HttpApi}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Jobs and runs", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["Trama", "OverdueJobs", "Stack", "${AWS::StackName}"], [".", "ParkedJobs", ".", "."], [".", "FailedRuns", ".", "."]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Oldest message", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${JobsQueue.QueueName}"], [".", ".", ".", "${RunsQueue.QueueName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Worker", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Invocations", "FunctionName", "${WorkerFunction}"], [".", "Errors", ".", "."], [".", "Throttles", ".", "."]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Table", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${Table}"], [".", "ConsumedWriteCapacityUnits", ".", "."],
            [".", "ReadThrottleEvents", ".", "."], [".", "WriteThrottleEvents", ".", "."]]}}
        ]}

Outputs:
  Url:
    Description: Where Trama answers
    Value: !If [HasDomain, !Sub "https://${Domain}", !Sub "https://${Distribution.DomainName}"]
  DomainTarget:
    Condition: HasDomain
    Description: Where the CNAME record for <Domain> must point
    Value: !GetAtt Distribution.DomainName
  AppsTarget:
    Condition: ServesApps
    Description: Where the CNAME record for *.<AppsDomain> must point
    Value: !GetAtt AppsDomainName.RegionalDomainName
  TableName:
    Description: For --table in trama export and trama import
    Value: !Ref Table
  BucketName:
    Description: For --bucket in the same
    Value: !Ref Bucket
  SetupTokenCommand:
    Description: Prints the token for <Url>/join#setup=<token>, which makes the first owner
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${SetupToken} --query SecretString --output text
