//! Accounts, credentials, workspaces and their members.

mod account;
mod credentials;
mod hosting;
mod oauth;
mod whoami;
mod workspace;

use std::sync::Arc;

use axum::Router;
use trama_shared::{Ctx, http, job::Handler, mail::Mailer, operation::Operation};

pub use account::{
    founder::{Welcome, prepare_first_owner, workspace as operators_workspace},
    travellers::{Arrival, Traveller},
};
pub use hosting::MailEvent;
pub use oauth::{ENDPOINTS as OAUTH_ENDPOINTS, challenge, pages, routes as oauth_routes};
pub use workspace::{
    agents::operations as agent_operations, deletion::is_under_way as is_being_erased, imported::Author,
    templates::TEMPLATES,
};

pub fn operations() -> Vec<Arc<Operation>> {
    let groups = [
        account::operations(),
        credentials::operations(),
        workspace::operations(),
        hosting::operations(),
        whoami::operations(),
    ];
    groups.into_iter().flatten().map(Arc::new).collect()
}

pub fn job_handlers(mailer: Arc<dyn Mailer>) -> [Handler; 4] {
    [
        hosting::sending::handler(mailer.clone()),
        account::letters::handler(mailer.clone()),
        account::reminders::handler(mailer),
        workspace::deletion::handler(),
    ]
}

pub fn router(ctx: &Ctx) -> Router {
    http::routes(ctx, &operations()).merge(http::page_routes(pages(&ctx.settings.public_url))).merge(oauth_routes(ctx))
}
