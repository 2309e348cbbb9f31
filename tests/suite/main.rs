//! The black-box suite. It is one binary, because each would link the AWS SDK again.

mod accounts;
mod agents;
mod bad_input;
mod chat;
mod crashes;
mod doorbell;
mod inbox;
mod jobs;
mod lambda_events;
mod mcp;
mod messages;
mod openapi;
mod process;
mod properties;
mod receipts;
mod rooms;
mod runs;
mod store_budgets;
mod tables;
mod tasks;
