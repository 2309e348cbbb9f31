//! Trama on one machine: every function in one process, on an embedded store.

pub mod backup;
mod config;
mod data_folder;
mod doorbell;
mod mail;
mod queue;
mod server;
mod sockets;
mod sqlite;

pub use config::mcp_servers;
pub use data_folder::DataFolder;
pub use doorbell::LocalDoorbell;
pub use mail::mailer;
pub use queue::LocalQueue;
pub use server::Server;
pub use sqlite::SqliteTable;
