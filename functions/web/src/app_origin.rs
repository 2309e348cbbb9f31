//! Serves apps. A request to the apps' domain gets a file of the app that its host names, and reaches nothing else.

use axum::{
    Router,
    extract::{Request, State},
    http::{
        HeaderName, HeaderValue, Method, StatusCode,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HOST, IF_NONE_MATCH, REFERRER_POLICY,
            SET_COOKIE, X_CONTENT_TYPE_OPTIONS,
        },
        request::Parts,
    },
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite};
use percent_encoding::percent_decode_str;
use trama_channels::artifacts::{self, KEY_PARAMETER, PREVIEW_LASTS, Site};
use trama_shared::{Ctx, Result, settings::AppsDomain};

use crate::session;

const NO_PREVIEW: &str = "This preview is private, or has ended. Open it from the app's page in Trama.";

/// The router must be finished, so that this comes before its fallback too.
pub fn with_apps(router: Router, ctx: &Ctx) -> Router {
    router.layer(middleware::from_fn_with_state(ctx.clone(), divert))
}

async fn divert(State(ctx): State<Ctx>, request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    let found = ctx.settings.apps.as_ref().zip(host).and_then(|(domain, host)| Some((domain, domain.label_in(host)?)));
    let Some((domain, label)) = found else { return next.run(request).await };
    let request = request.into_parts().0;
    let answer = async {
        let response = answer(&ctx, domain, &label, &request).await?;
        ctx.store.settle().await.map(|()| response)
    };
    let mut response = answer.await.unwrap_or_else(|error| {
        error.report();
        (StatusCode::SERVICE_UNAVAILABLE, "Try again shortly.").into_response()
    });
    let mut set = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(X_CONTENT_TYPE_OPTIONS, "nosniff");
    set(CACHE_CONTROL, "no-cache");
    if artifacts::is_preview(&label) {
        // Another app is of the same site, and so would be sent the cookie with whatever it embeds.
        set(HeaderName::from_static("cross-origin-resource-policy"), "same-origin");
        set(CONTENT_SECURITY_POLICY, "frame-ancestors 'self'");
        set(REFERRER_POLICY, "same-origin");
        set(CACHE_CONTROL, "private, no-cache");
    }
    response
}

async fn answer(ctx: &Ctx, domain: &AppsDomain, label: &str, request: &Parts) -> Result<Response> {
    if ![Method::GET, Method::HEAD].contains(&request.method) {
        return Ok((StatusCode::METHOD_NOT_ALLOWED, "An app is static files.").into_response());
    }
    if !artifacts::is_preview(label) {
        return match artifacts::published_at(&ctx.store, label).await? {
            Some(site) => file(ctx, &site, request).await,
            None => Ok((StatusCode::NOT_FOUND, "No app has this address.").into_response()),
        };
    }
    let name = session::cookie_name(KEY_PARAMETER, domain.is_secure());
    let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let brought = query.into_owned().find(|(name, _)| name == KEY_PARAMETER).map(|(_, key)| key);
    let key = brought.clone().or_else(|| session::cookie(&request.headers, &name)).unwrap_or_default();
    match artifacts::previewed_at(ctx, label, &key).await? {
        None => Ok((StatusCode::NOT_FOUND, NO_PREVIEW).into_response()),
        // The key leaves the address before any of the app's scripts runs.
        Some(_) if brought.is_some() => {
            let cookie = Cookie::build((name, key)).path("/").http_only(true).secure(domain.is_secure());
            let cookie = cookie.same_site(SameSite::Lax).max_age(PREVIEW_LASTS.try_into().unwrap_or_default());
            Ok(([(SET_COOKIE, cookie.to_string())], Redirect::to("/")).into_response())
        }
        Some(site) => file(ctx, &site, request).await,
    }
}

async fn file(ctx: &Ctx, site: &Site, request: &Parts) -> Result<Response> {
    let path = percent_decode_str(request.uri.path().trim_start_matches('/')).decode_utf8_lossy();
    if !path.is_empty() && site.hash_at(&format!("{path}/index.html")).is_some() {
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Ok(
            Redirect::temporary(&format!("/{}/{query}", request.uri.path().trim_matches(['/', '\\']))).into_response()
        );
    }
    // A path that names no kind of file is one of a single-page app's own routes.
    let fallback = if path.rsplit('/').next().is_some_and(|name| name.contains('.')) { "" } else { "index.html" };
    let candidates = [path.to_string(), format!("{path}index.html"), format!("{path}.html"), fallback.into()];
    let Some((name, hash)) = candidates.iter().find_map(|name| Some((name, site.hash_at(name)?))) else {
        return Ok((StatusCode::NOT_FOUND, "The app has no such file.").into_response());
    };
    let tag = format!("\"{hash}\"");
    if request.headers.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes())) {
        return Ok((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
    }
    let (media_type, bytes) = (mime_guess::from_path(name).first_or_octet_stream(), site.file(&ctx.store, hash).await?);
    let charset = if media_type.type_() == "text" && str::from_utf8(&bytes).is_ok() { "; charset=utf-8" } else { "" };
    Ok(([(CONTENT_TYPE, format!("{media_type}{charset}")), (ETAG, tag)], bytes).into_response())
}
