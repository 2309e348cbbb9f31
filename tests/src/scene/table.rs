//! Who may call what, written down by hand and apart from the declarations. A new operation needs a row here.
//!
//! Doors: `P` no credential, `S` a sign-in, `T` a personal token, `K` an API key, `A` an agent's token, `D` that of
//! an admin's agent, `F` a founder, which none of these callers is.
//! In the input, `$name` stands for something of the caller's own, or of their workspace.

pub const EXPECTED: &str = r#"
accept_doc_proposal    ST   member  write  {"proposalId": "$proposal"}
accept_founder_gift    S    admin   admin  {"inviteId": "$gift"}
accept_invitation      S    guest   write  {"token": "$foreign_invitation"}
activate_skill         ST   admin   admin  {"id": "$shelved", "contentHash": "$skill_hash"}
add_channel_member     ST   member  write  {"channelId": "$room", "memberId": "$colleague"}
add_mcp_server         ST   admin   admin  {"serverId": "new", "endpoint": "$endpoint", "token": "$server_token"}
add_reaction           STA  guest   write  {"messageId": "$message", "emoji": "tada"}
approve_mcp_capability ST   admin   admin  {"serverId": "$server", "capabilityId": "p", "capabilityHash": "$capability_hash"}
approve_tool_invocation ST   admin   admin  {"id": "$invocation"}
archive_agent          ST   member  write  {"agentId": "$agent"}
archive_channel        ST   member  write  {"channelId": "$own_room"}
call_webhook           P    -       -      {"token": "$webhook_token", "content": "$github_event"}
cancel_run             ST   member  write  {"runId": "$waiting_run"}
cancel_tool_invocation ST   member  write  {"id": "$invocation"}
cancel_workflow_execution ST   member  write  {"executionId": "$waiting_run"}
change_password        S    guest   write  {"currentPassword": "$password", "newPassword": "another password"}
chat                   STK  member  write  {"message": "hi"}
cleanup_agent          ST   member  admin  {"agentId": "$archived_agent", "confirm": "delete agent permanently"}
clear_chat             STK  guest   write  {"sessionId": "s"}
clear_temp_memory      STK  guest   write  {"sessionId": "s"}
connect_github         ST   admin   admin  {}
connect_mcp_server     ST   admin   admin  {"serverId": "$server"}
connect_native_artifact_github S admin admin {"artifactId": "$artifact", "repoFullName": "a/b"}
create_agent           ST   member  write  {"name": "New", "kind": "hosted"}
create_agent_prompt    ST   admin   admin  {"id": "new", "version": "1", "name": "n", "role": "system", "template": "t"}
create_agent_token     ST   member  write  {"agentId": "$agent"}
create_api_key         ST   member  write  {}
create_channel         ST   member  write  {"name": "new"}
create_checkout        ST   admin   admin  {"packs": 1}
create_connection      ST   guest   write  {"name": "new", "scopes": ["workspace:read"]}
create_conversation    STK  member  write  {"sessionId": "s", "modelId": "m", "modelProvider": "p"}
create_doc             STA  member  write  {"title": "New", "parentId": "$folder"}
create_doc_folder      STA  member  write  {"title": "New"}
create_emoji           ST   member  write  {"name": "brand-new", "content": "$picture"}
create_founder_invite  F    -       -      {"email": "new@example.com", "requestId": "$gift"}
create_invitation      ST   admin   admin  {"role": "member"}
create_task            STA  member  write  {"title": "New", "channelId": "$room"}
create_workspace       ST   admin   admin  {"name": "New"}
decide_human_task      ST   member  write  {"runId": "$waiting_run", "taskId": "$invocation", "decision": "approved", "expectedRevision": 1, "expectedSubjectHash": "$subject", "requestId": "k"}
decide_report          ST   member  write  {"messageId": "$report", "kind": "approved"}
delete_agent_prompt    ST   admin   admin  {"id": "$shelved"}
delete_automation      ST   admin   admin  {"channelId": "$room", "automationId": "$automation"}
delete_channel         ST   admin   admin  {"channelId": "$room", "confirm": "delete channel permanently"}
delete_channel_env     ST   admin   admin  {"channelId": "$room", "name": "KEY"}
delete_chat            STK  guest   write  {"sessionId": "s"}
delete_conversation    STK  member  write  {"id": "$conversation"}
delete_doc             STD  admin   admin  {"docId": "$doc", "confirm": "delete doc permanently"}
delete_doc_folder      STA  member  write  {"folderId": "$folder"}
delete_emoji           ST   member  write  {"name": "$own_emoji"}
delete_message         STA  guest   write  {"messageId": "$own_message"}
delete_native_artifact S    admin   admin  {"artifactId": "$artifact", "confirm": "delete app permanently"}
delete_task            STD  admin   admin  {"taskId": "$task", "confirm": "delete task permanently"}
delete_workspace       ST   owner   admin  {"confirm": "delete workspace permanently"}
discard_outreach_draft F    -       -      {"deliveryAttemptId": "$draft"}
disconnect_github      ST   admin   admin  {}
disconnect_mcp_server  ST   admin   admin  {"serverId": "$server"}
discover               P    -       -      {}
edit_message           STA  guest   write  {"messageId": "$own_message", "body": "new"}
execute_tool           ST   member  write  {"name": "utility.hash", "params": {"operation": "sha256_json"}}
execute_workflow       ST   member  write  {"name": "$shelved", "context": {}}
extend_founder_gift    F    -       -      {"inviteId": "$accepted_gift", "months": 2}
find_people            F    -       -      {}
finish_agent_run       A    member  write  {"runId": "$agent_run", "answer": "x"}
finish_onboarding      ST   member  write  {}
forgot_password        P    -       -      {"email": "owner@example.com"}
fork_run               ST   member  write  {"runId": "$run"}
get_account            ST   guest   read   {}
get_agent              ST   member  read   {"agentId": "$agent"}
get_channel            ST   guest   read   {"channelId": "$room"}
get_channel_budget     ST   member  read   {"channelId": "$room"}
get_channel_workspace  ST   member  read   {"channelId": "$room"}
get_chat_history       STK  guest   read   {"sessionId": "s"}
get_conversation       STK  guest   read   {"id": "$conversation"}
get_conversation_usage STK  guest   read   {"conversationId": "s"}
get_default_model      ST   guest   read   {}
get_delegate_context   STA  member  read   {"userId": "$colleague"}
get_doc                STA  member  read   {"docId": "$doc"}
get_doc_proposal       STA  member  read   {"proposalId": "$proposal"}
get_doc_revision       STA  member  read   {"docId": "$doc", "revision": "1"}
get_emoji              ST   guest   read   {"name": "$own_emoji"}
get_file               STA  guest   read   {"channelId": "$room", "fileId": "$file"}
get_links              STA  guest   read   {"channelId": "$room"}
get_mcp_server_health  ST   member  read   {"serverId": "$idle_server"}
get_model              ST   guest   read   {"id": "default"}
get_model_health       ST   guest   read   {}
get_native_artifact    STA  guest   read   {"artifactId": "$artifact"}
get_onboarding         ST   member  read   {}
get_person             F    -       -      {"email": "ana@example.com"}
get_plan               ST   member  read   {}
get_pricing            STK  guest   read   {}
get_readiness          P    -       -      {}
get_report             STA  guest   read   {"messageId": "$report"}
get_run                ST   guest   read   {"runId": "$run"}
get_run_audit          ST   guest   read   {"runId": "$run"}
get_run_fsm            ST   guest   read   {"runId": "$run"}
get_run_regression     ST   guest   read   {"runId": "$run"}
get_run_replay         ST   guest   read   {"runId": "$run"}
get_skill              ST   member  read   {"id": "$shelved"}
get_status             P    -       -      {}
get_task               STA  member  read   {"taskId": "$task"}
get_temp_memory        STK  guest   read   {"sessionId": "s"}
get_thread             STA  guest   read   {"parentId": "$message"}
get_tool               ST   member  read   {"id": "search"}
get_tool_invocation    ST   member  read   {"id": "$invocation"}
get_usage_stats        STK  guest   read   {}
get_wake               STA  guest   read   {}
get_workflow           ST   member  read   {"name": "$shelved"}
get_workflow_execution ST   member  read   {"executionId": "$waiting_run"}
get_workspace          ST   guest   read   {}
get_workspace_budget   ST   member  read   {}
get_workspace_memory   STA  member  read   {}
health                 P    -       -      {}
install_skill          ST   admin   admin  {"source": "inline", "content": "$skill_file"}
keep_native_artifact_version S member write {"artifactId": "$artifact", "version": 1}
leave_workspace        ST   guest   admin  {"confirm": "change workspace ownership"}
link_pr                STA  member  write  {"channelId": "$room", "repoFullName": "a/b", "prNumber": 1}
link_repo              STA  member  write  {"channelId": "$room", "repoFullName": "a/c"}
list_actions           ST   admin   admin  {"limit": "20"}
list_activity          ST   guest   read   {}
list_agent_prompts     ST   member  read   {}
list_agent_templates   ST   member  read   {}
list_api_keys          ST   guest   read   {}
list_automations       STA  member  read   {"channelId": "$room"}
list_capabilities      STA  guest   read   {}
list_channel_env       ST   member  read   {"channelId": "$room"}
list_channel_members   STA  guest   read   {"channelId": "$room"}
list_channels          STA  guest   read   {"limit": "20"}
list_channels_at_hand  ST   guest   read   {}
list_connections       ST   guest   read   {}
list_conversation_messages STK  guest   read   {"id": "$conversation"}
list_conversations     STK  guest   read   {}
list_doc_folders       STA  member  read   {}
list_doc_proposals     STA  member  read   {"docId": "$doc"}
list_doc_revisions     STA  member  read   {"docId": "$doc"}
list_docs              STA  member  read   {}
list_emoji             ST   guest   read   {}
list_founder_invites   F    -       -      {}
list_human_tasks       ST   member  read   {}
list_installed_skills  ST   member  read   {}
list_invitations       ST   admin   admin  {}
list_mcp_capabilities  ST   member  read   {}
list_mcp_drifts        ST   member  read   {}
list_mcp_prompts       ST   member  read   {"serverId": "$server"}
list_mcp_resources     ST   member  read   {"serverId": "$server"}
list_mcp_servers       ST   member  read   {}
list_mcp_tools         ST   member  read   {}
list_members           STA  member  read   {}
list_mentions          STA  guest   read   {}
list_models            ST   guest   read   {}
list_native_artifacts  STA  guest   read   {"channelId": "$room"}
list_parked_jobs       ST   admin   admin  {}
list_pins              STA  guest   read   {"channelId": "$room"}
list_providers         ST   guest   read   {}
list_reasoning_strategies ST   guest   read   {}
list_recent_usage      STK  guest   read   {}
list_routes            P    -       -      {}
list_run_events        ST   guest   read   {"runId": "$run"}
list_run_human_tasks   ST   guest   read   {"runId": "$run"}
list_runs              ST   member  read   {}
list_session_commands  ST   guest   read   {"sessionId": "s"}
list_skills            ST   member  read   {}
list_tasks             STA  member  read   {}
list_temp_sessions     STK  guest   read   {}
list_tools             ST   member  read   {}
list_unread            STA  guest   read   {"limit": "20"}
list_usage             STK  guest   read   {}
list_workflows         ST   member  read   {}
list_workspaces        S    guest   read   {}
load_workflow          ST   admin   admin  {"content": "$workflow_file"}
login                  P    -       -      {"email": "owner@example.com", "password": "$password"}
logout                 S    guest   write  {}
mark_inbox             ST   guest   write  {}
mark_read              STA  guest   write  {"channelId": "$room"}
move_doc               STA  member  write  {"docId": "$doc", "parentId": "$folder"}
move_doc_folder        STA  member  write  {"folderId": "$folder"}
move_native_artifact   ST   member  write  {"artifactId": "$artifact", "address": "elsewhere"}
open_dm                STA  member  write  {"memberIds": ["$colleague"], "requestId": "k"}
open_founder_gift      S    guest   write  {"token": "$gift_token"}
open_native_artifact_preview S guest read  {"artifactId": "$artifact", "version": "1"}
pin_message            STA  guest   write  {"messageId": "$message"}
poll_mentions          ST   guest   read   {}
post_message           STA  guest   write  {"channelId": "$room", "body": "hi"}
post_report            STA  guest   write  {"channelId": "$room", "title": "t", "summary": "s"}
preview_founder_invite F    -       -      {"inviteId": "$gift"}
propose_doc_edit       STA  member  write  {"docId": "$doc", "body": "new"}
publish_native_artifact S   member  write  {"artifactId": "$artifact"}
quarantine_mcp_capability ST   admin   admin  {"serverId": "$server", "capabilityId": "p", "reason": "r"}
read_channel           STA  guest   read   {"channelId": "$room"}
read_inbox             ST   guest   read   {}
read_mcp_resource      ST   member  write  {"serverId": "$server", "uri": "a://b"}
read_run_events        STA  guest   read   {"runId": "$readable_run"}
rebuild_channel_workspace ST admin  admin  {"channelId": "$room"}
receive_github_event   P    -       -      {"workspaceId": "$workspace", "xGitHubEvent": "pull_request", "xHubSignature256": "$github_signature", "content": "$github_event"}
receive_stripe_event   P    -       -      {"stripeSignature": "$stripe_signature", "content": "$github_event"}
refresh                P    -       -      {"refreshToken": "$refresh_token"}
register               P    -       -      {"email": "new@example.com", "username": "new", "password": "$password", "inviteToken": "$foreign_invitation"}
reject_doc_proposal    ST   member  write  {"proposalId": "$proposal"}
reject_tool_invocation ST   admin   admin  {"id": "$invocation"}
reload_skills          ST   admin   admin  {}
remove_channel_member  ST   guest   write  {"channelId": "$own_room", "memberId": "$me"}
remove_link            STA  member  write  {"channelId": "$room", "id": "$repo_link"}
remove_mcp_server      ST   admin   admin  {"serverId": "$server"}
remove_member          ST   admin   admin  {"userId": "$colleague"}
remove_reaction        STA  guest   write  {"messageId": "$message", "emoji": "tada"}
rename_doc_folder      STA  member  write  {"folderId": "$folder", "title": "New"}
render_mcp_prompt      ST   member  write  {"serverId": "$server", "name": "p"}
reorder_task           STA  member  write  {"taskId": "$task"}
replace_agent_prompt   ST   admin   admin  {"id": "$shelved", "version": "1", "name": "n", "role": "system", "template": "t", "ifMatch": "1"}
report_run_events      A    member  write  {"runId": "$agent_run", "events": [{"type": "x"}]}
reset_password         P    -       -      {"token": "$reset_token", "password": "$password"}
resolve_message_link   STA  guest   read   {"url": "$link"}
restart_native_artifact_preview S member write {"artifactId": "$artifact"}
restore_agent          ST   member  write  {"agentId": "$archived_agent"}
restore_channel        ST   member  write  {"channelId": "$own_room"}
retract_agent_response ST   member  write  {"messageId": "$agents_message"}
retry_job              ST   admin   admin  {"jobId": "$parked_job"}
retry_run              ST   member  write  {"runId": "$failed_run"}
review_outreach_email  F    -       -      {"email": "ana@example.com", "subject": "s", "body": "b"}
revoke_api_key         ST   guest   write  {"keyId": "$key"}
revoke_connection      ST   guest   write  {"connectionId": "$connection"}
revoke_founder_invite  F    -       -      {"inviteId": "$gift"}
revoke_invitation      ST   admin   admin  {"invitationId": "$invitation"}
save_automation        ST   admin   admin  {"channelId": "$room", "name": "n", "trigger": {"kind": "webhook"}, "agentId": "scout", "prompt": "p"}
save_onboarding        ST   member  write  {"answers": {"intent": "A shop"}}
search_messages        STA  guest   read   {"q": "hi"}
send_founder_invite    F    -       -      {"inviteId": "$gift", "requestId": "$gift"}
send_outreach_email    F    -       -      {"deliveryAttemptId": "$draft"}
send_verification      S    guest   write  {}
set_automation_enabled ST   admin   admin  {"channelId": "$room", "automationId": "$automation", "enabled": false}
set_channel_budget     ST   admin   admin  {"channelId": "$room", "monthlyCredits": 5}
set_channel_env        ST   admin   admin  {"channelId": "$room", "name": "NEW", "value": "v"}
set_delegate_context   ST   member  write  {"tier": "private", "text": "hi"}
set_member_role        ST   admin   admin  {"userId": "$colleague", "role": "guest"}
set_status             STA  guest   write  {"text": "Away"}
set_tool_policy        ST   admin   admin  {"toolId": "search", "approval": "none"}
set_up                 P    -       -      {"token": "$setup_token", "email": "new@example.com", "username": "new", "password": "$password"}
set_workspace_budget   ST   admin   admin  {"monthlyCredits": 5}
set_workspace_memory   ST   member  write  {"body": "new"}
start_agent_run        A    member  write  {"messageId": "$summons"}
start_run              ST   member  write  {"sessionId": "s", "input": "hi", "requestId": "k"}
switch_model           ST   admin   admin  {"model": "default"}
transfer_ownership     ST   owner   admin  {"userId": "$colleague", "confirm": "change workspace ownership"}
transition_run         ST   member  write  {"runId": "$fsm_run", "processId": "p", "processVersion": "1", "expectedState": "a", "expectedRunRevision": 2, "targetState": "b", "reason": "r", "requestId": "k"}
uninstall_skill        ST   admin   admin  {"id": "$shelved"}
unload_workflow        ST   admin   admin  {"name": "$shelved"}
unpin_message          STA  guest   write  {"messageId": "$message"}
unpublish_native_artifact S member  write  {"artifactId": "$artifact"}
unsubscribe            P    -       -      {}
update_account         ST   guest   admin  {"displayName": "New"}
update_agent           ST   member  write  {"agentId": "$agent", "name": "Renamed"}
update_channel         ST   member  write  {"channelId": "$own_room", "name": "other"}
update_conversation    STK  member  write  {"id": "$conversation", "title": "New"}
update_doc             STA  member  write  {"docId": "$agents_doc", "body": "new"}
update_founder_invite_notes F -     -      {"inviteId": "$gift", "notes": "n"}
update_person          F    -       -      {"email": "ana@example.com", "notes": "n"}
update_skill           ST   admin   admin  {"id": "$shelved", "priority": 1}
update_task            STA  member  write  {"taskId": "$task", "status": "done"}
update_workspace       ST   admin   admin  {"name": "New"}
upload_file            STA  guest   write  {"channelId": "$room", "name": "a.png", "content": "$picture"}
verify_email           P    -       -      {"token": "$verify_token"}
whoami                 STA  guest   read   {}
"#;
