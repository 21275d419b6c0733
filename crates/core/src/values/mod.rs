//! Ways to read and compare a single value. The matchers are built from these.

pub mod expression;
pub(crate) mod hash_index;
pub mod list_index;
pub mod patch;
pub mod paths;
pub mod prose;
pub mod schema;
pub mod sites;
mod text_type;

pub use list_index::{List, ListIndex};
pub use schema::Schema;
pub use text_type::{TextType, comparison_price, date_readings, same};
