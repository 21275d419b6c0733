//! OAuth for MCP servers that have a URL. Tokens stay in this module, apart from the header that carries one to its server.

mod callback;
mod challenge;
mod discovery;
mod fetch;
mod grants;
mod login;
mod login_file;
mod registration;
mod token_source;

pub(super) use self::challenge::Challenge;
pub(crate) use self::login::PendingLogin;
pub(crate) use self::login_file::LoginFile;
pub(super) use self::token_source::{AccessToken, TokenSource};
