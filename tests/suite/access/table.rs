//! Who may call what, written down by hand and apart from the declarations. A new operation needs a row here.
//!
//! Doors: `P` no credential, `S` a sign-in, `T` a personal token, `K` an API key for chat, `A` an agent's token.
//! In the input, `$name` stands for something of the caller's own, or of their workspace.

pub const EXPECTED: &str = r#"
accept_invitation      S    guest   write  {"token": "$foreign_invitation"}
add_channel_member     ST   member  write  {"channelId": "$room", "memberId": "$colleague"}
archive_agent          ST   member  write  {"agentId": "$agent"}
change_password        S    guest   write  {"currentPassword": "$password", "newPassword": "another password"}
chat                   STK  member  write  {"message": "hi"}
cleanup_agent          ST   member  admin  {"agentId": "$archived_agent", "confirm": "delete agent permanently"}
create_agent           ST   member  write  {"name": "New", "kind": "hosted"}
create_agent_token     ST   member  write  {"agentId": "$agent"}
create_api_key         ST   member  write  {}
create_channel         ST   member  write  {"name": "new"}
create_connection      ST   guest   write  {"name": "new", "scopes": ["workspace:read"]}
create_invitation      ST   admin   admin  {"role": "member"}
create_task            STA  member  write  {"title": "New", "channelId": "$room"}
create_workspace       ST   admin   admin  {"name": "New"}
delete_workspace       ST   owner   admin  {"confirm": "delete workspace permanently"}
discover               P    -       -      {}
forgot_password        P    -       -      {"email": "owner@example.com"}
get_account            ST   guest   read   {}
get_agent              ST   member  read   {"agentId": "$agent"}
get_chat_history       STK  guest   read   {"sessionId": "s"}
get_delegate_context   STA  member  read   {"userId": "$colleague"}
get_run                ST   guest   read   {"runId": "$run"}
get_thread             STA  guest   read   {"parentId": "$message"}
get_wake               STA  guest   read   {}
get_workspace          ST   guest   read   {}
health                 P    -       -      {}
leave_workspace        ST   guest   admin  {"confirm": "change workspace ownership"}
list_actions           ST   admin   admin  {}
list_activity          ST   guest   read   {}
list_api_keys          ST   guest   read   {}
list_capabilities      STA  guest   read   {}
list_channel_members   STA  guest   read   {"channelId": "$room"}
list_channels          STA  guest   read   {}
list_connections       ST   guest   read   {}
list_invitations       ST   admin   admin  {}
list_members           STA  member  read   {}
list_mentions          STA  guest   read   {}
list_parked_jobs       ST   admin   admin  {}
list_routes            P    -       -      {}
list_run_events        ST   guest   read   {"runId": "$run"}
list_session_commands  ST   guest   read   {"sessionId": "s"}
list_tasks             STA  member  read   {}
list_workspaces        S    guest   read   {}
login                  P    -       -      {"email": "owner@example.com", "password": "$password"}
logout                 S    guest   write  {}
post_message           STA  guest   write  {"channelId": "$room", "body": "hi"}
read_channel           STA  guest   read   {"channelId": "$room"}
refresh                P    -       -      {"refreshToken": "$refresh_token"}
register               P    -       -      {"email": "new@example.com", "username": "new", "password": "$password", "inviteToken": "$foreign_invitation"}
remove_member          ST   admin   admin  {"userId": "$colleague"}
reset_password         P    -       -      {"token": "$reset_token", "password": "$password"}
restore_agent          ST   member  write  {"agentId": "$archived_agent"}
retry_job              ST   admin   admin  {"jobId": "$parked_job"}
revoke_api_key         ST   guest   write  {"keyId": "$key"}
revoke_connection      ST   guest   write  {"connectionId": "$connection"}
revoke_invitation      ST   admin   admin  {"invitationId": "$invitation"}
send_verification      S    guest   write  {}
set_delegate_context   ST   member  write  {"tier": "private", "text": "hi"}
set_member_role        ST   admin   admin  {"userId": "$colleague", "role": "guest"}
set_up                 P    -       -      {"token": "$setup_token", "email": "new@example.com", "username": "new", "password": "$password"}
start_run              ST   member  write  {"sessionId": "s", "input": "hi", "requestId": "k"}
transfer_ownership     ST   owner   admin  {"userId": "$colleague", "confirm": "change workspace ownership"}
update_account         ST   guest   admin  {"displayName": "New"}
update_agent           ST   member  write  {"agentId": "$agent", "name": "Renamed"}
update_workspace       ST   admin   admin  {"name": "New"}
verify_email           P    -       -      {"token": "$verify_token"}
whoami                 STA  guest   read   {}
"#;
