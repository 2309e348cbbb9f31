//! The style sheet and the scripts. Their address changes with their content, so a browser keeps them for good.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    },
    response::{IntoResponse, Response},
};
use trama_shared::secrets::Fingerprint;

const FILES: [(&str, &str); 15] = [
    ("icon.svg", include_str!("../assets/icon.svg")),
    ("base.css", include_str!("../assets/base.css")),
    ("pages.css", include_str!("../assets/pages.css")),
    ("app.js", include_str!("../assets/app.js")),
    ("board.js", include_str!("../assets/board.js")),
    ("composer.js", include_str!("../assets/composer.js")),
    ("dialogs.js", include_str!("../assets/dialogs.js")),
    ("feeds.js", include_str!("../assets/feeds.js")),
    ("doorbell.js", include_str!("../assets/doorbell.js")),
    ("entrance.js", include_str!("../assets/entrance.js")),
    ("forms.js", include_str!("../assets/forms.js")),
    ("morph.js", include_str!("../assets/morph.js")),
    ("page.js", include_str!("../assets/page.js")),
    ("refresh.js", include_str!("../assets/refresh.js")),
    ("webmcp.js", include_str!("../assets/webmcp.js")),
];
static VERSION: LazyLock<String> = LazyLock::new(|| Fingerprint::of(&FILES).as_str()[..12].into());

pub fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    // During a deployment, one version may be asked for another's files.
    let caching = if version == *VERSION { "public, max-age=31536000, immutable" } else { "no-store" };
    ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, caching), (X_CONTENT_TYPE_OPTIONS, "nosniff")], *text).into_response()
}
