//! Each channel's release, coverage and last run, and how well the forecasts have done.

use futures::future::join_all;
use paxcast_serving::{Coverage, HORIZON_BANDS, Serving};

use super::prelude::*;
use crate::chart::{Axis, Chart, Line, Stroke};

const WORST_KEYS: usize = 10;

pub struct Performance {
    weeks: Accuracy,
    /// Each channel's, by their errors in seats: a thin class's percentage says little.
    worst: Vec<AccuracyRow>,
}

async fn performance(serving: Serving) -> Result<Performance> {
    let by =
        |by: &[Breakdown]| serving.accuracy(AccuracyQuery { by: by.into(), ..Default::default() });
    let (weeks, mut keys) =
        (by(&[Breakdown::Week, Breakdown::Horizon]).await?, by(&[Breakdown::Key]).await?.rows);
    keys.sort_by(|a, b| {
        a.channel
            .cmp(&b.channel)
            .then(b.scores.rmse.unwrap_or(0.0).total_cmp(&a.scores.rmse.unwrap_or(0.0)))
    });
    let worst =
        keys.chunk_by(|a, b| a.channel == b.channel).flat_map(|keys| keys.iter().take(WORST_KEYS));
    Ok(Performance { weeks, worst: worst.cloned().collect() })
}

/// Those with a release, and production in any case. Production comes first.
pub async fn channels_in_use(console: &Console) -> Result<Vec<ChannelSummary>> {
    let mut channels = console.registry.channels().await?;
    channels.retain(|summary| summary.release > 0 || summary.channel == Channel::default());
    channels.sort_by_key(|summary| summary.channel != Channel::default());
    Ok(channels)
}

#[derive(Deserialize)]
pub struct Choice {
    channel: Option<Channel>,
    horizon: Option<String>,
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Query(choice): Query<Choice>,
) -> Result<Markup> {
    let (now, channels) = (console.now().await?, channels_in_use(&console).await?);
    let (bookings, runs) = (
        console.serving.bookings.summary(Vantage::default()).await?,
        console.serving.last_runs().await?,
    );
    let open = ProposalFilter { status: Some(ProposalStatus::Open) };
    let proposals = console.registry.proposals(open, &page_after(None)).await?.items;
    let coverage = channels.iter().map(|&ChannelSummary { channel, .. }| {
        let serving = console.serving.clone();
        console.memos.coverage.get(channel, now, async move { serving.coverage(channel).await })
    });
    let (coverage, performance) = tokio::join!(
        join_all(coverage),
        console.memos.performance.get((), now, performance(console.serving.clone()))
    );
    let chosen = choice.channel.unwrap_or_default();
    // Errors grow with the horizon, so weeks are compared within one band of it.
    let horizon = choice.horizon.as_deref().unwrap_or(HORIZON_BANDS[1]);
    let place = |channel: Channel, horizon: &str| {
        link_to("/console", &[("channel", &channel), ("horizon", &horizon)])
    };
    let about = match bookings.as_of {
        Some(as_of) => {
            html! { a href="/console/flights" { (count(bookings.flights.len(), "flight")) } ", booked up to " (as_of) }
        }
        None => html! { "No bookings yet: " code { "paxcast bookings import FILE" } },
    };
    Ok(layout::page(
        &visitor,
        Section::Fleet,
        "Fleet",
        html! {
            (heading("Fleet", about, html! {}))
            @if let Some(first) = proposals.first() {
                p.notice.warn { (count(proposals.len(), "proposal")) " to review. " a href={ "/console/proposals/" (first.proposal) } { "Open the newest" } }
            }
            div.tiles {
                @for (summary, coverage) in channels.iter().zip(coverage) {
                    (channel_card(summary, coverage.show(coverage_bar), runs.iter().find(|run| run.channel == summary.channel)))
                }
            }
            div.columns {
                section.card {
                h2 { "Accuracy over time" span.tabs { span.muted { "Days ahead" } @for band in HORIZON_BANDS {
                    a href=(place(chosen, band)) aria-current=[(band == horizon).then_some("true")] { (band.trim_start_matches('0').replace("-0", "-").replace('-', "–")) }
                } } }
                (performance.show(|known| weekly_chart(&known.weeks, horizon, &channels)))
            }
                section.card {
                    h2 { "Worst keys" span.tabs { @for ChannelSummary { channel, .. } in &channels {
                        a href=(place(*channel, horizon)) aria-current=[(*channel == chosen).then_some("true")] { (channel) }
                    } } }
                    (performance.show(|known| worst_keys(&known.worst, chosen)))
                }
            }
        },
    ))
}

fn channel_card(summary: &ChannelSummary, coverage: Markup, run: Option<&Run>) -> Markup {
    let &ChannelSummary { channel, release, routes, released_at, protected } = summary;
    card(
        html! { (channel) @if protected { (badge(Tone::Plain, "protected")) } },
        html! {
            @if let Some(at) = released_at {
                p { a.large href=(release_path(channel, release)) { "Release " (release) } span.muted { (count(routes, "route")) " · " (moment(at)) } }
                (coverage)
                p.foot { @match run {
                    Some(run) => {
                        (run_link(run.run)) (run_badge(run)) span.muted { "as of " (run.as_of) }
                        @if run.keys_failed > 0 { a href={ "/console/runs/" (run.run) "#failures" } { (badge(Tone::Bad, format!("{} failed", count(run.keys_failed, "key")))) } }
                    },
                    None => { span.muted { "No run yet:" } code { "paxcast run --channel " (channel) } },
                } }
            } @else {
                (empty("Nothing has been released.", &format!("paxcast train --promote {channel}")))
            }
        },
    )
}

fn coverage_bar(&Coverage { own, fallback, none }: &Coverage) -> Markup {
    let share = |keys: usize| {
        format!("{:.2}%", 100.0 * keys as f64 / (own + fallback + none).max(1) as f64)
    };
    let parts = [
        ("own", "own model", 0, own),
        ("fallback", "on a fallback", own, fallback),
        ("none", "no model", own + fallback, none),
    ];
    html! {
        svg.coverage width="100%" height="8" aria-hidden="true" {
            @for (class, name, before, keys) in parts { rect.(class) x=(share(before)) width=(share(keys)) height="8" { title { (name) ": " (count(keys, "key")) } } }
        }
        p.legend { span.muted { "Keys" } @for (class, name, _, keys) in parts { span.key.(class) { b { (whole(keys)) } " " (name) } } }
    }
}

fn nothing_scored() -> Markup {
    empty("No such forecast of a run has flown yet.", "paxcast run")
}

fn weekly_chart(weeks: &Accuracy, horizon: &str, channels: &[ChannelSummary]) -> Markup {
    let line = |(colour, summary): (usize, &ChannelSummary)| {
        let point = |row: &AccuracyRow| {
            Some([
                f64::from(parse_date(&row.group[0]).ok()?.to_epoch_days()) * 86_400.0,
                row.scores.wape?,
            ])
        };
        let own = weeks
            .rows
            .iter()
            .filter(|row| row.channel == summary.channel && row.group[1] == horizon);
        Line::new(summary.channel, Stroke::Colour(colour), own.filter_map(point))
    };
    let lines: Vec<_> =
        channels.iter().enumerate().map(line).filter(|line| !line.points.is_empty()).collect();
    html! {
        @if lines.is_empty() { (nothing_scored()) } @else {
            (Chart { axis: Axis::Time, x_label: "Week of departure", y_label: "Error by class (WAPE, %)", from_zero: true, lines })
        }
    }
}

fn worst_keys(rows: &[AccuracyRow], channel: Channel) -> Markup {
    let rows: Vec<_> = rows.iter().filter(|row| row.channel == channel).collect();
    if rows.is_empty() {
        return nothing_scored();
    }
    table(
        &["Key", ">RMSE, seats", ">WAPE, %", ">Bias, %", ">Forecasts"],
        html! {
            @for AccuracyRow { group, scores, decaying, .. } in rows { tr {
                td { @if let Ok(key) = group[0].parse() { (key_link(key, channel)) } @if *decaying { " " (badge(Tone::Warn, "decaying")) } }
                @for score in [scores.rmse, scores.wape, scores.bias] { td.number { (figure(score, 1)) } }
                td.number { (whole(scores.cells)) }
            } }
        },
    )
}
