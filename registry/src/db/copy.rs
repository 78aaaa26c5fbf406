use sqlx::encode::IsNull;
use sqlx::postgres::PgArgumentBuffer;
use sqlx::{Encode, PgConnection, Postgres, Result};

/// Rows in the binary form of `COPY`, which unlike `UNNEST` takes arrays as values.
#[derive(Default)]
pub struct CopyRows {
    bytes: PgArgumentBuffer,
}

impl CopyRows {
    pub fn row(&mut self, fields: i16) -> &mut Self {
        self.bytes.extend(fields.to_be_bytes());
        self
    }

    /// The value's Rust type must be exactly the column's: Postgres converts nothing here.
    pub fn field<'a>(&mut self, value: impl Encode<'a, Postgres>) -> &mut Self {
        let start = self.bytes.len() + size_of::<i32>();
        self.bytes.extend([0; size_of::<i32>()]);
        let length = match value.encode(&mut self.bytes).expect("a value within Postgres' limits") {
            IsNull::Yes => -1,
            IsNull::No => (self.bytes.len() - start) as i32,
        };
        self.bytes[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub async fn copy_into(&self, db: &mut PgConnection, table: &'static str) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let mut copy = db.copy_in_raw(&format!("COPY {table} FROM STDIN (FORMAT binary)")).await?;
        copy.send(&b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0"[..]).await?;
        for part in self.bytes.chunks(256 << 10) {
            copy.send(part).await?;
        }
        copy.finish().await.map(drop)
    }
}
