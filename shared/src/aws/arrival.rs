//! What API Gateway may have done to a request on its way.

use axum::{extract::Request, http::header::CONTENT_TYPE, middleware::Next, response::Response};
use lambda_http::RequestExt;

use crate::{
    Error, Result,
    http::{request, response},
    operation::Api,
};

/// A body of these types is passed on as UTF-8, whatever its bytes were. So is JSON, which has to be UTF-8 anyway.
const TAKEN_FOR_TEXT: [&str; 3] = ["text/", "application/xml", "application/javascript"];

pub async fn refuse_the_damaged(request: Request, next: Next) -> Response {
    match intact(request).await {
        Ok(request) => next.run(request).await,
        Err(error) => response::failure(Api::Workspace, error),
    }
}

async fn intact(request: Request) -> Result<Request> {
    // The path has been decoded, so an encoded `?` or `#` would end it early, and it would name something else.
    if request.raw_http_path().contains(['?', '#']) {
        return Err(Error::invalid("On AWS, a name in a path cannot hold ? or #"));
    }
    let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !TAKEN_FOR_TEXT.iter().any(|start| media_type.trim().to_lowercase().starts_with(start)) {
        return Ok(request);
    }
    let (head, body) = request.into_parts();
    let body = request::limited(body).await?;
    if String::from_utf8_lossy(&body).contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::invalid(
            "On AWS, a body with a text type must be UTF-8. Send it with the Content-Type application/octet-stream",
        ));
    }
    Ok(Request::from_parts(head, body.into()))
}
