//! The operations of a Kafka consumer.

use bytes::Bytes;
use reqwest::Method;

use super::{Client, Result, with_query};
use crate::*;

impl Client {
    pub async fn store_batch(&self, batch: &StreamBatch) -> Result<Consumed> {
        let body =
            Bytes::from(postcard::to_stdvec(batch).map_err(|error| problem!(Invalid, "{error}"))?);
        self.call(|| self.request(Method::POST, "/v1/bookings/streams").body(body.clone())).await
    }

    pub async fn streams(&self, filter: &StreamFilter) -> Result<Vec<Stream>> {
        self.list("/v1/bookings/streams", filter, None).await
    }

    pub async fn rejects(
        &self,
        filter: &StreamFilter,
        limit: Option<usize>,
    ) -> Result<Vec<Reject>> {
        self.list("/v1/bookings/rejects", filter, limit).await
    }

    pub async fn retry_rejects(&self, filter: &StreamFilter, retry: &Retry) -> Result<Consumed> {
        self.post(&with_query("/v1/bookings/rejects/retry", filter)?, retry).await
    }
}
