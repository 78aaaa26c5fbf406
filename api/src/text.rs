//! Types that travel as text: in JSON, in the API description and in SQL.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

/// Derives serde and the schema from `Display` and `FromStr`.
macro_rules! json_as_text {
    ($name:ident, $example:literal) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str($crate::text::Parse(std::marker::PhantomData))
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::Type::String;
                utoipa::openapi::ObjectBuilder::new().schema_type(text).examples([$example]).into()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}

/// Stores a type in a column that holds `$stored`.
macro_rules! sql_as {
    ($name:ident, $stored:ty, $encode:expr, $decode:expr) => {
        #[cfg(feature = "sqlx")]
        const _: () = {
            use sqlx::error::BoxDynError;
            use sqlx::postgres::{
                PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef, Postgres,
            };

            impl sqlx::Type<Postgres> for $name {
                fn type_info() -> PgTypeInfo {
                    <&$stored as sqlx::Type<Postgres>>::type_info()
                }
            }

            impl PgHasArrayType for $name {
                fn array_type_info() -> PgTypeInfo {
                    <&$stored>::array_type_info()
                }
            }

            impl sqlx::Encode<'_, Postgres> for $name {
                fn encode_by_ref(
                    &self,
                    to: &mut PgArgumentBuffer,
                ) -> Result<sqlx::encode::IsNull, BoxDynError> {
                    sqlx::Encode::<Postgres>::encode($encode(self), to)
                }
            }

            impl<'r> sqlx::Decode<'r, Postgres> for $name {
                fn decode(value: PgValueRef<'r>) -> Result<Self, BoxDynError> {
                    Ok($decode(<&$stored as sqlx::Decode<Postgres>>::decode(value)?)?)
                }
            }
        };
    };
}

macro_rules! text_type {
    ($name:ident, $example:literal) => {
        json_as_text!($name, $example);
        sql_as!($name, str, ToString::to_string, str::parse::<$name>);
    };
}

/// An enum whose variants are lower-case words everywhere.
macro_rules! word_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$variant_doc])* $variant),+ }

        impl std::str::FromStr for $name {
            type Err = $crate::Problem;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let names = <Self as strum::VariantNames>::VARIANTS;
                (names.iter().position(|name| name.eq_ignore_ascii_case(text)))
                    .map(|index| <Self as strum::VariantArray>::VARIANTS[index])
                    .ok_or_else(|| $crate::problem!(Invalid, "{text:?} is none of {}", names.join(", ")))
            }
        }

        sql_as!($name, str, <&'static str>::from, str::parse::<$name>);
    };
}

pub struct Parse<T>(pub PhantomData<T>);

impl<T: FromStr<Err: Display>> serde::de::Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}
