//! SHA-256 digests, and the canonical JSON that is hashed.

use std::fmt::{self, Debug, Display};
use std::io::{self, Read};
use std::str::FromStr;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

use crate::{Problem, problem};

/// A SHA-256, written `sha256:` and 64 hexadecimal digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a value's canonical JSON.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(canonical_json(value))
    }

    /// The digest and the size of all that `reader` gives.
    pub fn of_reader(reader: impl Read) -> io::Result<(Self, u64)> {
        let mut hasher = Hasher::default();
        let size = io::copy(&mut io::BufReader::with_capacity(256 << 10, reader), &mut hasher)?;
        Ok((hasher.finish(), size))
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// Enough digits to tell digests apart by eye.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

/// Builds a [`Digest`] piece by piece.
#[derive(Clone, Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The RFC 8785 form of a value. Panics on maps whose keys are not strings and on numbers that
/// are not finite, neither of which can come from JSON.
pub fn canonical_json(value: &impl Serialize) -> String {
    serde_json_canonicalizer::to_string(value).expect("a value that JSON can hold")
}

impl FromStr for Digest {
    type Err = Problem;

    /// Also takes the bare digits that `sha256sum` prints.
    fn from_str(text: &str) -> Result<Self, Problem> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes)
            .map_err(|_| problem!(Invalid, "a digest is sha256: and 64 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = [0; 71];
        text[..7].copy_from_slice(b"sha256:");
        hex::encode_to_slice(self.0, &mut text[7..]).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

json_as_text!(Digest, "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08");
sql_as!(Digest, [u8], |digest: &Digest| digest.0, |bytes: &[u8]| bytes.try_into().map(Digest));
