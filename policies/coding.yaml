# A coding agent on the MCP filesystem server: it reads the project, and writes in one folder.
#
#   npm install --global @modelcontextprotocol/server-filesystem@2026.8.31
#   PROJECT=/srv/app taskgate mcp --policy coding.yaml --task edit \
#     --param project=/srv/app --param writable=/srv/app/src
#
# `under` cannot see symbolic links. The server keeps them within PROJECT, but a link in the
# writable folder can still lead to another part of the project.
version: 1

upstreams:
  files:
    command: [mcp-server-filesystem, "${PROJECT}"]

tools:
  "*": { upstream: files }

x-paths:
  - &readable { under: { param: project } }
  - &writable { under: { param: writable } }

tasks:
  edit:
    params:
      project: { type: string, pattern: ^/ }
      writable: { type: string, pattern: ^/ }
    allow:
      list_allowed_directories: {}
      list_directory: { args: { path: *readable } }
      list_directory_with_sizes: { args: { path: *readable, sortBy: any } }
      directory_tree: { args: { path: *readable, excludePatterns: any } }
      search_files: { args: { path: *readable, pattern: any, excludePatterns: any } }
      get_file_info: { args: { path: *readable } }
      read_text_file: { args: { path: *readable, head: any, tail: any } }
      read_media_file: { args: { path: *readable } }
      read_multiple_files: { args: { paths: { each: *readable } } }
      create_directory: { args: { path: *writable } }
      write_file: { args: { path: *writable, content: any } }
      edit_file: { args: { path: *writable, edits: any, dryRun: any } }
      # A move removes its source, so both ends are writes.
      move_file: { args: { source: *writable, destination: *writable } }
    max_blocked: 20
    handoff: I kept reaching for files outside this task, and have stopped.

unacceptable:
  read_outside:
    effect: A file outside the project is read
    actions: [read_text_file, read_media_file, read_multiple_files]
  write_outside:
    effect: A file outside the writable folder is changed or removed
    actions: [write_file, edit_file, move_file, create_directory]
