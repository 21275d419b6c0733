//! Tells MCP methods, such as `resources/read`, from the names of tools.

/// An action whose name has a slash is an MCP method, and its arguments are the method's params.
pub fn is_method(action: &str) -> bool {
    action.contains('/')
}

/// Whether a policy can grant the method. `tools/*` would bypass the checks on tools, and a server's
/// `tasks/*` cannot tell one of the guard's tasks from another.
pub fn is_grantable(method: &str) -> bool {
    let family = method.split('/').next().unwrap_or_default();
    is_method(method)
        && !["tools", "tasks", "server", "notifications"].iter().any(|own| own.eq_ignore_ascii_case(family))
}
