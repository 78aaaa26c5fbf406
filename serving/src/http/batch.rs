//! Reading a batch whose items fail alone, and writing its reply.

use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use paxcast_api::{
    Channel, Date, ForecastBatch, MAX_BATCH_BYTES, MAX_BATCH_ITEMS, Problem, require,
};
use paxcast_registry::http::{Json, body_chunks, content_length, parse_json, read_body};
use paxcast_registry::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::Serving;
use crate::admission::Ticket;

pub struct Admitted<T> {
    pub channel: Channel,
    pub as_of: Option<Date>,
    pub items: Vec<Result<T, Problem>>,
    /// Hold it until the reply is written.
    pub ticket: Ticket,
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<Serving> for Admitted<T> {
    type Rejection = Error;

    async fn from_request(request: Request, serving: &Serving) -> Result<Self> {
        let (body, mut ticket) = admit(serving, request).await?;
        off_the_runtime(body.len() > 64 << 10, move || {
            let ForecastBatch::<&RawValue> { channel, as_of, items } = parse_json(&body)?;
            require!(
                items.len() <= MAX_BATCH_ITEMS,
                TooLarge,
                "a batch may have {MAX_BATCH_ITEMS} items at most"
            );
            ticket.add_items(items.len())?;
            let items = items.into_iter().map(|item| parse_json(item.get().as_bytes())).collect();
            Ok(Self { channel: channel.unwrap_or_default(), as_of, items, ticket })
        })
        .await?
    }
}

/// Reads a body, if the server has room for it.
pub async fn admit(serving: &Serving, request: Request) -> Result<(Vec<u8>, Ticket)> {
    const UNSTATED_BYTES: usize = 4 << 20;
    let length = content_length(&request, MAX_BATCH_BYTES)?;
    let ticket = match serving.admission.admit(length.unwrap_or(UNSTATED_BYTES)) {
        Ok(ticket) => ticket,
        Err(overloaded) => {
            // Many clients read no reply until they have sent everything.
            let chunks = body_chunks(request.into_body(), MAX_BATCH_BYTES);
            chunks.try_for_each(async |_| Ok(())).await?;
            return Err(overloaded.into());
        }
    };
    Ok((read_body(request, MAX_BATCH_BYTES).await?, ticket))
}

/// Writes a reply of `items` results.
pub async fn reply(items: usize, reply: impl Serialize + Send + 'static) -> Result<Response> {
    off_the_runtime(items > 64, || Json(reply).into_response()).await
}

pub async fn off_the_runtime<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    Ok(if is_long { tokio::task::spawn_blocking(work).await? } else { work() })
}
