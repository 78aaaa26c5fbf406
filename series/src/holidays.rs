//! Prophet's table of holidays, from a file.

use std::ops::ControlFlow;
use std::path::Path;

use paxcast_models::prophet::Holiday;
use paxcast_tables::{Cell, Conventions, Row, Table};

use crate::{Error, Result, column};

const OPTIONAL: [&str; 3] = ["lower_window", "upper_window", "prior_scale"];

/// The columns are `holiday` and `ds`, and any of `lower_window`, `upper_window` and `prior_scale`.
pub fn read_holidays(path: &Path, known: Conventions) -> Result<Vec<Holiday>> {
    let table = Table::open(path, |name| ["holiday", "ds", "date"].contains(&name))?;
    let mut columns = vec![column(&table, &["holiday", "name"])?, column(&table, &["ds", "date"])?];
    let mut places = [None; OPTIONAL.len()];
    for (place, name) in places.iter_mut().zip(OPTIONAL) {
        columns.extend(table.find(&[name])?.inspect(|_| *place = Some(columns.len())));
    }
    let (conventions, mut holidays) =
        (table.settle(known, &columns[1..2], &columns[2..])?, Vec::new());
    let holiday = |Row { line, cells, .. }: Row| {
        let fault = |cell: Cell, cause| format!("line {line}: {cell} {cause}");
        let [lower, upper, prior_scale] = places.map(|place| {
            let cell = place.map(|place| cells[place]).filter(|cell| !cell.is_missing());
            cell.map(|cell| cell.number(&conventions).map_err(|cause| fault(cell, cause)))
                .transpose()
        });
        Ok(Holiday {
            holiday: cells[0].text().into(),
            day: cells[1]
                .date(&conventions)
                .map_err(|cause| fault(cells[1], cause))?
                .to_epoch_days(),
            lower_window: lower?.unwrap_or(0.0) as i32,
            upper_window: upper?.unwrap_or(0.0) as i32,
            prior_scale: prior_scale?,
        })
    };
    let fault = table.scan(&columns, |row| {
        holiday(row)
            .map(|row| holidays.push(row))
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })?;
    fault.map_or(Ok(holidays), |fault| Err(Error::Invalid(fault)))
}
