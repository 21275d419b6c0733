//! Ways to read and compare a single value. The matchers are built from these.

pub mod expression;
mod list_index;
pub mod paths;
pub mod prose;
pub mod schema;
mod text_type;

pub use list_index::ListIndex;
pub use schema::Schema;
pub use text_type::{TextType, date_readings, same};
