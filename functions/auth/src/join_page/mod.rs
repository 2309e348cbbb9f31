//! The page behind set-up, invitation, reset and verification links. It is static: its script calls the API
//! like any client.

use trama_shared::http::Page;

pub fn pages() -> Vec<Page> {
    vec![
        Page::new("/join", "text/html", "The page behind set-up, invitation, reset and verification links.", || {
            include_str!("join.html").into()
        }),
        Page::new("/join.js", "text/javascript", "That page's script.", || include_str!("join.js").into()),
    ]
}
