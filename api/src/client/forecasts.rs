//! The operations on bookings, runs and schedules.

use std::path::Path;

use bytes::Bytes;
use http::Method;

use super::{Client, NO_QUERY, Result, with_query};
use crate::*;

impl Client {
    pub async fn import_bookings(
        &self,
        file: &Path,
        options: &ImportOptions,
    ) -> Result<ImportReply> {
        self.send_file(Method::POST, &with_query("/v1/bookings/imports", options)?, file).await
    }

    pub async fn imports(
        &self,
        filter: &ImportFilter,
        limit: Option<usize>,
    ) -> Result<Vec<Import>> {
        self.list("/v1/bookings/imports", filter, limit).await
    }

    pub async fn withdraw(&self, import: i64, reason: &Reason) -> Result<Import> {
        self.post(&format!("/v1/bookings/imports/{import}/withdraw"), reason).await
    }

    pub async fn download_rejects(&self, import: i64, digest: Digest, to: &Path) -> Result<()> {
        self.download(&format!("/v1/bookings/imports/{import}/rejects"), Some(digest), to).await
    }

    pub async fn bookings(&self, vantage: Vantage) -> Result<BookingsSummary> {
        self.get("/v1/bookings", &vantage).await
    }

    /// One flight's bookings, in the form that `paxcast_forecasting::Records` reads.
    pub async fn events(&self, flight: Flight, query: &EventsQuery) -> Result<Bytes> {
        self.bytes(&with_query(&format!("/v1/bookings/events/{flight}"), query)?).await
    }

    pub async fn curve(&self, key: Key, departure: Date, vantage: Vantage) -> Result<Curve> {
        self.get(&format!("/v1/curves/{key}/{departure}"), &vantage).await
    }

    pub async fn profile(&self, key: Key, vantage: Vantage) -> Result<Curve> {
        self.get(&format!("/v1/profiles/{key}"), &vantage).await
    }

    pub async fn forecast(&self, batch: &ForecastBatch<ForecastItem>) -> Result<ForecastReply> {
        self.post("/v1/forecast", batch).await
    }

    pub async fn stored_forecasts(
        &self,
        flight: Flight,
        departure: Date,
        query: &StoredQuery,
    ) -> Result<StoredForecasts> {
        self.get(&format!("/v1/forecasts/{flight}/{departure}"), query).await
    }

    /// Starts a run, or goes on with an unfinished one that has the same inputs.
    pub async fn start_run(&self, run: &NewRun) -> Result<Run> {
        self.post("/v1/runs", run).await
    }

    pub async fn run(&self, run: i64) -> Result<Run> {
        self.get(&format!("/v1/runs/{run}"), NO_QUERY).await
    }

    /// Newest first.
    pub async fn runs(&self, limit: Option<usize>) -> Result<Vec<Run>> {
        self.list("/v1/runs", NO_QUERY, limit).await
    }

    pub async fn run_failures(&self, run: i64) -> Result<Vec<RunFailure>> {
        self.list(&format!("/v1/runs/{run}/failures"), NO_QUERY, None).await
    }

    pub async fn resume_run(&self, run: i64) -> Result<Run> {
        self.call(|| self.request(Method::POST, &format!("/v1/runs/{run}/resume"))).await
    }

    pub async fn cancel_run(&self, run: i64) -> Result<Run> {
        self.call(|| self.request(Method::POST, &format!("/v1/runs/{run}/cancel"))).await
    }

    pub async fn export_run(&self, run: i64, format: FileFormat, to: &Path) -> Result<()> {
        self.download(&format!("/v1/runs/{run}/export?format={format}"), None, to).await
    }

    pub async fn run_retention(&self, change: Option<&RunRetention>) -> Result<RunRetention> {
        let path = "/v1/settings/run-retention";
        match change {
            Some(change) => self.put(path, change).await,
            None => self.get(path, NO_QUERY).await,
        }
    }

    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        self.list("/v1/schedules", NO_QUERY, None).await
    }

    pub async fn set_schedule(&self, name: ScheduleName, trigger: &Trigger) -> Result<Schedule> {
        self.put(&format!("/v1/schedules/{name}"), trigger).await
    }

    pub async fn remove_schedule(&self, name: ScheduleName) -> Result<Schedule> {
        let path = format!("/v1/schedules/{name}");
        self.call(|| self.request(Method::DELETE, &path)).await
    }

    pub async fn accuracy(&self, query: &AccuracyQuery) -> Result<Accuracy> {
        self.get("/v1/accuracy", query).await
    }
}
