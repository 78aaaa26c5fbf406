//! Reading and writing the files that users name.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use paxcast_tables::{Format, Kind, Writer};

pub fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a table in the format of the path's extension. The file appears only once it is whole.
pub async fn write_table<T>(
    path: &Path,
    columns: &[(&str, Kind)],
    fill: impl AsyncFnOnce(&mut Writer<File>) -> Result<T>,
) -> Result<T> {
    let format = Format::of(path)?;
    let partial = tempfile::TempPath::try_from_path(path.with_added_extension("partial"))?;
    let file =
        File::create(&partial).with_context(|| format!("cannot write {}", path.display()))?;
    let mut writer = Writer::new(format, file, columns)?;
    let result = fill(&mut writer).await?;
    writer.finish()?;
    partial.persist(path)?;
    Ok(result)
}

/// Refuses to write over another file of the same command.
pub fn ensure_distinct(written: &Path, other: &Path) -> Result<()> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path));
    let is_same = place(written)? == place(other)?;
    ensure!(
        !is_same,
        "writing {} would overwrite a file that this command uses",
        written.display()
    );
    Ok(())
}

/// Lets a long command fail before its work, instead of when it writes the file.
pub fn ensure_folder_of(file: &Path) -> Result<()> {
    let folder = std::path::absolute(file)?.with_file_name("");
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    Ok(())
}

pub fn ensure_free(path: &Path) -> Result<()> {
    let is_free =
        !path.exists() || path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists already; choose another place", path.display());
    Ok(())
}
