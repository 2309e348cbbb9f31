//! One error type for both APIs. What the client is told is kept apart from what the log is told.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::ids::RunId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    TooLarge,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    Conflict,
    /// Another writer got there first. Read again and retry: see [`crate::store::retry`].
    Contended,
    RateLimited,
    /// An outside service failed.
    Upstream,
    Unavailable,
    Internal,
}

/// How a [`Kind`] appears on the wire.
pub struct Wire {
    pub status: u16,
    pub workspace_code: &'static str,
    pub runtime_code: &'static str,
    pub hint: &'static str,
}

impl Kind {
    pub fn wire(self) -> Wire {
        const SEE_SCHEMA: &str = "The request's schema and limits are in /api/v1/openapi.json.";
        const TRY_AGAIN: &str = "Try again shortly, with the same Idempotency-Key if you sent one.";
        let (status, workspace_code, runtime_code, hint) = match self {
            Kind::Invalid => (400, "invalid_request", "VALIDATION_ERROR", SEE_SCHEMA),
            Kind::TooLarge => (413, "invalid_request", "VALIDATION_ERROR", SEE_SCHEMA),
            Kind::WrongMethod => (405, "invalid_request", "METHOD_NOT_ALLOWED", SEE_SCHEMA),
            Kind::Unauthorized => (
                401,
                "unauthorized",
                "AUTH_TOKEN_MISSING",
                "Send `Authorization: Bearer <token>` with a token that is still valid.",
            ),
            Kind::Forbidden => (
                403,
                "permission_required",
                "AUTH_PERMISSION_DENIED",
                "Both your role and your token's scopes must allow this.",
            ),
            Kind::NotFound => (
                404,
                "not_found",
                "RESOURCE_NOT_FOUND",
                "Check the path and ids. What you may not see answers as if it did not exist.",
            ),
            Kind::Conflict => (
                409,
                "conflict",
                "RUNTIME_IDEMPOTENCY_CONFLICT",
                "Read the current state, then send a request that fits it.",
            ),
            Kind::Contended | Kind::RateLimited => (429, "rate_limited", "RATE_LIMIT_EXCEEDED", TRY_AGAIN),
            Kind::Upstream => (502, "internal", "LLM_ERROR", TRY_AGAIN),
            Kind::Unavailable => (503, "internal", "RUNTIME_STATE_EXECUTION_UNAVAILABLE", TRY_AGAIN),
            Kind::Internal => (500, "internal", "INTERNAL_ERROR", TRY_AGAIN),
        };
        Wire { status, workspace_code, runtime_code, hint }
    }
}

#[derive(Debug)]
pub struct Error {
    pub kind: Kind,
    /// Safe to show to the caller.
    pub message: String,
    /// The runtime API's code, where it is more exact than the kind's.
    pub code: Option<&'static str>,
    /// The input field at fault, which `message` then describes.
    pub field: Option<String>,
    /// In seconds, where it is known.
    pub retry_after: Option<u32>,
    /// What the caller needs in order to try again, such as the state that a conflict is with.
    pub details: Option<Box<Value>>,
    /// The run that the request started before it failed.
    pub run: Option<Box<RunId>>,
    /// For the log only.
    cause: Option<anyhow::Error>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            code: None,
            field: None,
            retry_after: None,
            details: None,
            run: None,
            cause: None,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    /// `field` is named in camelCase; each route spells it the way its callers do.
    pub fn invalid_field(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::invalid(problem) }
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(Kind::NotFound, format!("{what} not found"))
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Kind::Forbidden, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Kind::Conflict, message)
    }

    pub fn internal(cause: impl Into<anyhow::Error>) -> Self {
        Self::new(Kind::Internal, "Something failed on the server").caused_by(cause)
    }

    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: seconds.try_into().ok(), ..self }
    }

    pub fn details(self, details: &impl Serialize) -> Self {
        Self { details: Some(json!(details).into()), ..self }
    }

    pub fn of_run(self, run: RunId) -> Self {
        Self { run: Some(run.into()), ..self }
    }

    pub fn caused_by(self, cause: impl Into<anyhow::Error>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// The sentence for the caller.
    pub fn public_message(&self) -> String {
        match &self.field {
            Some(field) => format!("{field}: {}", self.message),
            None => self.message.clone(),
        }
    }

    /// Whether the same request could succeed later.
    pub fn is_transient(&self) -> bool {
        self.kind.wire().status >= 429
    }

    /// Trama's own trouble and no outside service's, which is worth another attempt at the job.
    pub fn is_ours(&self) -> bool {
        self.is_transient() && self.kind != Kind::Upstream
    }

    /// Logs the cause, which the caller never sees.
    pub fn report(&self) {
        if self.cause.is_some() {
            tracing::error!(error = %self, "request failed");
        }
    }
}

/// Includes the cause, so it belongs in logs and never in a response.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.public_message())?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause:#}"))
    }
}

impl std::error::Error for Error {}

impl From<anyhow::Error> for Error {
    fn from(cause: anyhow::Error) -> Self {
        Self::internal(cause)
    }
}
