//! What the pages' scripts and pictures call: operations, by the session's cookies.

use std::collections::HashMap;

use axum::{
    Router,
    extract::{Path, Query, Request, State},
    http::Method,
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use serde_json::{Map, Value};
use trama_mcp::page_tools::{MESSAGE_FIELDS, PageTool, ROOM_FIELD};
use trama_shared::{
    Error, Result,
    http::{
        file::{self, Bytes, CONTENT_FIELD},
        request, response,
    },
    ids::{MessageId, RoomId},
    input,
    operation::{Api, Call, Reply},
    principal::Proof,
    store::to_json,
};

use crate::{
    session::{Session, Tokens},
    view::App,
};

type Fields = Map<String, Value>;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/w/{workspace}/do/{operation}", endpoint(MethodFilter::POST, act))
        .route("/w/{workspace}/c/{channelId}/tools", endpoint(MethodFilter::GET, list_tools))
        .route("/w/{workspace}/c/{channelId}/tools/{tool}", endpoint(MethodFilter::POST, call_tool))
        .route("/w/{workspace}/c/{channelId}/files", endpoint(MethodFilter::POST, upload))
        .route(
            "/w/{workspace}/c/{channelId}/files/{fileId}",
            endpoint(MethodFilter::GET, |asked| download(asked, "get_file")),
        )
        .route("/w/{workspace}/emoji/{name}", endpoint(MethodFilter::GET, |asked| download(asked, "get_emoji")))
}

struct Asked {
    app: App,
    proof: Proof,
    /// Those of the query and of the path.
    params: Fields,
    body: axum::body::Body,
}

fn endpoint<F>(method: MethodFilter, handle: fn(Asked) -> F) -> MethodRouter<App>
where
    F: Future<Output = Result<Response>> + Send + 'static,
{
    type Params = HashMap<String, String>;
    on(
        method,
        move |State(app): State<App>, Path(mut path): Path<Params>, Query(query): Query<Params>, request: Request| async move {
            let refuse = |error| response::failure(Api::Workspace, error);
            let (parts, body) = request.into_parts();
            let Some(Ok(workspace)) = path.remove("workspace").map(|id| id.parse()) else {
                return refuse(Error::not_found("Workspace"));
            };
            let session = match Session::resume(&app, &parts.headers, Some(workspace)).await {
                Ok(session) => session,
                Err(error) => return refuse(error),
            };
            let answer = async {
                if parts.method == Method::POST {
                    session.check_csrf(&app.ctx, &parts.headers)?;
                }
                let params = query.into_iter().chain(path).map(|(name, value)| (name, value.into())).collect();
                handle(Asked { app: app.clone(), proof: session.proof.clone(), params, body }).await
            };
            session.keep(&app.ctx, answer.await.unwrap_or_else(refuse))
        },
    )
}

async fn run(app: &App, proof: Proof, name: &str, input: Fields, client: Option<&str>) -> Result<Reply> {
    let operation = Some(app.operation(name)?)
        .filter(|operation| !operation.is_public() && !operation.reaches_a_provider)
        .ok_or_else(|| Error::not_found("Command"))?;
    operation
        .call(&app.ctx, Call { proof: Some(proof), input, client: client.map(Into::into), ..Call::default() })
        .await
}

async fn fields(body: axum::body::Body) -> Result<Fields> {
    request::json_body(body).await?.map_or(Ok(Fields::new()), |json| input::read(&json))
}

async fn act(Asked { app, proof, params, body }: Asked) -> Result<Response> {
    let name = params["operation"].as_str().unwrap_or_default();
    let mut response = response::json(200, run(&app, proof, name, fields(body).await?, None).await?.data());
    if name == "logout" {
        Tokens::default().store(&app.ctx, &mut response);
    }
    Ok(response)
}

async fn upload(Asked { app, proof, mut params, body }: Asked) -> Result<Response> {
    params.insert(CONTENT_FIELD.into(), String::from(Bytes(request::limited(body).await?)).into());
    Ok(response::json(200, run(&app, proof, "upload_file", params, None).await?.data()))
}

async fn download(Asked { app, proof, params, .. }: Asked, operation: &str) -> Result<Response> {
    file::download(&run(&app, proof, operation, params, None).await?.data())
}

async fn list_tools(Asked { app, proof, .. }: Asked) -> Result<Response> {
    let who = proof.verify(&app.ctx, Vec::new()).await?;
    let allowed = trama_mcp::catalogue().iter().filter(|operation| operation.authorize(&who).is_ok());
    let mut tools = Vec::from_iter(allowed.filter_map(|operation| PageTool::of(operation)));
    tools.sort_by_key(|tool| tool.name);
    Ok(response::json(200, to_json(&tools)))
}

/// A browser checks no tool's input, so the room is fixed here.
async fn call_tool(Asked { app, proof, params, body }: Asked) -> Result<Response> {
    let tool = PageTool::of(app.operation(params["tool"].as_str().unwrap_or_default())?)
        .ok_or_else(|| Error::not_found("Tool"))?;
    let (room, mut input): (RoomId, _) = (input::read(&params[ROOM_FIELD])?, fields(body).await?);
    // An operation may know a field by another name too, which would get round the check below.
    input.retain(|name, value| tool.takes(name) && !value.is_null());
    for field in MESSAGE_FIELDS {
        if input.get(field).is_some_and(|id| !input::read::<MessageId>(id).is_ok_and(|id| id.place().room == room)) {
            return Err(Error::invalid_field(field, "must be a message of the room in view"));
        }
    }
    input.extend(tool.takes_the_room.then(|| (ROOM_FIELD.into(), params[ROOM_FIELD].clone())));
    Ok(response::json(200, run(&app, proof, tool.name, input, Some("WebMCP")).await?.with_receipt()))
}
