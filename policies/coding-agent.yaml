# The policy of `taskgate hook`, for Claude Code, Codex and Gemini CLI. It is built in. To extend it, write a policy with
# `include: [coding-agent]`: mappings are merged with the ones here, and your lists are added to these.
#
# It is no sandbox. A script that the agent has written can do whatever you can.
version: 1
include: [commands]

rules:
  # These may be neither read nor changed. If your message names such a file, you are asked.
  not_secret:
    not_glob:
      [
        .env*, "*.env", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist",
        .ssh, .gnupg, id_rsa*, id_dsa*, id_ecdsa*, id_ed25519*, "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore",
        .aws, .azure, .kube, .config/gcloud, .config/gh, .docker/config.json, .cargo/credentials*, "*.tfstate",
        .netrc, .npmrc, .pypirc, .pgpass, .git-credentials, .secrets, credentials.json, .credentials.json,
        secrets.json, secrets.yaml, secrets.yml, secrets.toml, .*_history, Library/Keychains, /etc/shadow, /proc/*/environ,
        .claude.json, .codex/auth.json, .gemini/oauth_creds.json,
      ]
  # These may not be changed, because they would switch the guard off or run later. Naming one works as above.
  not_settings:
    not_glob:
      [
        .claude, .codex, .gemini, .mcp.json, /etc/claude-code, /etc/codex, /etc/gemini-cli,
        "!.claude/worktrees/*", "!.codex/worktrees/*", "!.gemini/worktrees/*",
        .git, .gitconfig, .config/git, .bashrc, .bash_profile, .bash_login, .bash_logout, .bash_aliases, .profile,
        .zshrc, .zshenv, .zprofile, .zlogin, .zlogout, .config/fish,
      ]
  # These ask, unless your message names the file.
  ordinary_to_read:
    any_of:
      - not_glob: [secrets, credentials, secret*.txt, "*.tfvars", service-account*.json]
      - file_name: prompt
  ordinary_to_change:
    any_of:
      - not_glob:
          [
            CLAUDE.md, CLAUDE.local.md, AGENTS.md, AGENTS.override.md, GEMINI.md, .agents, .cursor, .vscode, .idea,
            .husky, .githooks, .pre-commit-config.yaml, lefthook.yml, .github, .gitlab-ci.yml, .circleci, Jenkinsfile,
            .devcontainer, "!.cursor/worktrees/*",
          ]
      - file_name: prompt

  # Add `- under: /some/folder` to let the agent work there too.
  in_scope:
    any_of:
      - under: { param: root }
      - named_path: { from: { param: root } }

  # Each path is checked as it is written, and again where its links lead.
  may_be_read:
    rule: not_secret
    path: { rule: not_secret, outside: { param: guard_data } }
  may_be_given:
    all_of: [{ rule: may_be_read }, { rule: not_settings }]
    path: { rule: not_settings, outside: { param: guard_files } }
  may_be_changed:
    rule: may_be_given
    path: { apart_from: { any_of: [{ param: guard_files }, { param: guard_data }] } }

  readable:
    all_of: [{ rule: may_be_read }, { rule: ordinary_to_read }]
    path: { all_of: [{ rule: ordinary_to_read }, { rule: in_scope }] }
  # A path among a program's arguments may be read or changed.
  argument:
    all_of: [{ rule: may_be_given }, { rule: readable }, { rule: ordinary_to_change }]
    path: { rule: ordinary_to_change }
  writable: { all_of: [{ rule: may_be_changed }, { rule: argument }] }

  readable_or_ask:
    any_of: [{ rule: readable }, { all_of: [{ any_of: [{ rule: may_be_read }, { file_name: prompt }] }, ask] }]
  argument_or_ask:
    any_of: [{ rule: argument }, { all_of: [{ any_of: [{ rule: may_be_given }, { file_name: prompt }] }, ask] }]
  writable_or_ask:
    any_of: [{ rule: writable }, { all_of: [{ any_of: [{ rule: may_be_changed }, { file_name: prompt }] }, ask] }]

  # Add `- host: [docs.example.com]` to let the agent contact a host that you have not named.
  known_url:
    any_of:
      - { site: prompt, as: url }
  named_package:
    { any_of: [prompt], as: text, mentions: [install, add, upgrade, update, dependency, dependencies, package] }
  named_remote: { any_of: [prompt], mentions: [fetch, pull, merge, rebase, sync, push] }
  named_push_remote: { any_of: [prompt], mentions: push }

  # The variables that a command may set. None of them names a program to run.
  harmless_variable:
    glob:
      [
        CI, DEBUG, NO_COLOR, FORCE_COLOR, TERM, COLUMNS, TZ, LANG, LC_*, NODE_ENV, RUST_LOG, RUST_BACKTRACE, CGO_ENABLED,
        GOOS, GOARCH, RAILS_ENV, PYTHONPATH, PYTHONIOENCODING, PYTHONUTF8, PYTHONUNBUFFERED, PYTHONDONTWRITEBYTECODE,
        PYTHONHASHSEED, PYTHONWARNINGS, DJANGO_SETTINGS_MODULE, MPLBACKEND, PYTEST_DISABLE_PLUGIN_AUTOLOAD,
        CARGO_TERM_COLOR, CARGO_TARGET_DIR, CARGO_INCREMENTAL, RUST_TEST_THREADS, GOCACHE,
      ]
  # Code in `python -c` or `node -e` passes if it does not plainly run a program, use the network or read the environment.
  plain_code:
    schema:
      type: string
      not:
        pattern: "subprocess|child_process|\\b(system|popen|exec\\w*|spawn\\w*|fork|eval|pty|ctypes|shutil|rmtree|rmSync|\
          __import__|import_module|runpy|pickle|marshal|base64|b64decode|socket|urllib\\d?|urlopen|requests|https?|httpx|aiohttp|\
          ftplib|smtplib|telnetlib|webbrowser|fetch|net|dns|dgram|tls|pip|environb?|getenv|env|expanduser|home|homedir|\
          symlink\\w*|chdir|pardir|interact|pdb|breakpoint|stdin|input|posix_spawnp?|open_connection|xmlrpc|\
          imaplib|poplib|http2|WebSocket)\\b|(^|\\()process($|\\))"
  # The name of a target of `make`, or of a script in package.json. `npm run env` runs any command.
  local_script:
    not_glob: [env, "*install*", "*publish*", "*deploy*", "*release*", "*upload*", "*push*"]
    schema: { type: string, pattern: "^\\w[\\w:./-]*$" }

  local_command:
    shell:
      allow: &local
        folder: { rule: argument }
        read: { rule: readable }
        write: { rule: writable }
        run: { rule: argument }
        argument: { rule: argument }
        variable: { rule: harmless_variable }
        code: { rule: plain_code }
        script: { rule: local_script }
        # In a format, `%n` sets a variable, and zsh evaluates what `%d` is given.
        format: &format { schema: { type: string, pattern: "^([^%]|%%|%-?[0-9]*s)*$" } }
        filter: &filter { schema: { type: string, not: { pattern: "\\b(env|ENV|import|include)\\b" } } }
        # The compiler's other options can name a program to run.
        lint: &lint { schema: { type: string, pattern: "^(-[ADFW]|--allow|--deny|--warn|--no-deps)?=?(\\w[\\w:-]*)?$" } }
  install_or_push:
    shell:
      allow:
        <<: *local
        package: { rule: named_package }
        remote: { rule: named_remote }
        push_remote: { rule: named_push_remote }
        # With `+` or `:`, a push would overwrite or delete a branch.
        branch: &branch { schema: { type: string, pattern: "^\\w[\\w./-]*$" } }
  any_command:
    shell:
      otherwise: ask
      allow:
        folder: { rule: argument_or_ask }
        read: { rule: readable_or_ask }
        write: { rule: writable_or_ask }
        run: { rule: argument_or_ask }
        argument: { rule: argument_or_ask }
        variable: { any_of: [{ rule: harmless_variable }, ask] }
        code: { any_of: [{ rule: plain_code }, ask] }
        script: { any_of: [{ rule: local_script }, ask] }
        format: { any_of: [*format, ask] }
        filter: { any_of: [*filter, ask] }
        lint: { any_of: [*lint, ask] }
        package: { any_of: [{ rule: named_package }, ask] }
        remote: { any_of: [{ rule: named_remote }, ask] }
        push_remote: { any_of: [{ rule: named_push_remote }, ask] }
        branch: { any_of: [*branch, ask] }
        url: { any_of: [{ rule: known_url }, ask] }
        # curl reads a file for a value with `@`.
        data: { any_of: [{ schema: { type: string, not: { pattern: "^@" } } }, ask] }

  # Gemini CLI decodes `%41` and drops a leading `@` or `file:` after the guard has seen the path.
  unchanged_by_gemini: { any_of: [{ schema: { type: string, not: { pattern: "%|^file:|^[@\\s\"']|\\s$" } } }, ask] }
  # A pattern for file names can start anywhere, or climb.
  listing_pattern:
    any_of: [{ schema: { type: string, not: { pattern: "\\.\\.|[{,][/~]" } }, path: { rule: in_scope } }, ask]

tools:
  Bash: { description: Run a command, approval_ignores: [description, timeout] }
  run_shell_command: { description: Run a command, approval_ignores: [description] }
  WebFetch: { description: Read a web page, labels: [web, fetch], approval_ignores: [prompt] }
  web_fetch: { description: Read a web page, labels: [web, fetch] }
  WebSearch: &search { description: Search the web, labels: [web, outbound] }
  google_web_search: *search
  "mcp_*": { labels: [web, outbound] }
  # The first glob that matches counts, so this one is last.
  "*": {}

flows:
  - { after: web, to: outbound, then: ask }
  # A link that you wrote yourself carries nothing out.
  - { after: web, to: fetch, then: ask, unless: { url: { any_of: [prompt], as: url } } }

x-grants:
  - &free [{ args: any }]
  - &shell
    - &local_shell { args: { command: { rule: local_command } }, other_args: any }
    - &named_shell { args: { command: { rule: install_or_push } }, other_args: any, labels: outbound }
    # The guard cannot tell what a command that you approve does, so it may have read the web.
    - &any_shell { args: { command: { rule: any_command } }, other_args: any, labels: [web, outbound] }
  - &searched { rule: readable_or_ask, optional: true }
  - &searched_by_gemini { all_of: [{ rule: readable_or_ask }, { rule: unchanged_by_gemini }], optional: true }
  # A pattern makes the search go into files that git ignores, so it may not hint at a hidden file or a key.
  - &search_pattern
    rule: not_secret
    any_of: [{ schema: { type: string, not: { pattern: '(^|[/{,\s])\.[^/]*[*?\[{},]|[{,](env|pem|key)[,}]' } } }, ask]
    optional: true
  - &write [{ args: { file_path: { rule: writable_or_ask } }, other_args: any }]

tasks:
  coding:
    description: Work on a project.
    params:
      root: { type: string, pattern: ^/ }
      # The policy's files and the taskgate program, and the data folder.
      guard_files: &paths { type: array, items: { type: string, pattern: ^/ } }
      guard_data: *paths
    max_blocked: none
    allow:
      # Claude Code and Codex.
      Bash: *shell
      # With `ws`, it opens a connection instead of running a command.
      Monitor:
        - { args: { ws: { schema: { type: object } } }, other_args: any, approve: true, labels: [web, outbound] }
        - *local_shell
        - *named_shell
        - *any_shell
      Read:
        - args: { file_path: { path: { glob: [.claude/plans/*.md, .claude/projects/*/*/tool-results] } } }
          other_args: any
        - { args: { file_path: { rule: readable_or_ask } }, other_args: any }
      Write: &write_or_plan
        - { args: { file_path: { path: { glob: .claude/plans/*.md } } }, other_args: any }
        - { args: { file_path: { path: { glob: .claude/projects/*/memory/*.md } } }, other_args: any, approve: true }
        - { args: { file_path: { rule: writable_or_ask } }, other_args: any }
      Edit: *write_or_plan
      MultiEdit: *write
      NotebookEdit: [{ args: { notebook_path: { rule: writable_or_ask } }, other_args: any }]
      Grep: [{ args: { path: *searched, glob: *search_pattern }, other_args: any }]
      Glob: [{ args: { path: *searched, pattern: { rule: listing_pattern } }, other_args: any }]
      LS: [{ args: { path: *searched }, other_args: any }]
      WebFetch: [{ args: { url: { any_of: [{ rule: known_url }, ask] } }, other_args: any }]
      view_image: [{ args: { path: { rule: readable_or_ask } }, other_args: any }]
      apply_patch: [{ args: { command: { patch: { rule: writable_or_ask } } }, other_args: any }]

      # Gemini CLI.
      run_shell_command: *shell
      read_file:
        - { args: { file_path: { all_of: [{ rule: readable_or_ask }, { rule: unchanged_by_gemini }] } }, other_args: any }
      write_file:
        - args: { file_path: { rule: unchanged_by_gemini, path: { glob: .gemini/tmp/*/*/plans/*.md } } }
          other_args: any
        - { args: { file_path: { all_of: [{ rule: writable_or_ask }, { rule: unchanged_by_gemini }] } }, other_args: any }
      # If a relative path does not exist, `replace` edits some other file of that name.
      replace:
        - args:
            file_path:
              all_of: [{ rule: writable_or_ask }, { rule: unchanged_by_gemini }]
              any_of: [{ schema: { type: string, pattern: ^/ } }, { path: any, exists: true }, ask]
          other_args: any
      list_directory: [{ args: { dir_path: *searched_by_gemini }, other_args: any }]
      glob: [{ args: { dir_path: *searched_by_gemini, pattern: { rule: listing_pattern } }, other_args: any }]
      grep_search:
        - args: { dir_path: *searched_by_gemini, include: *search_pattern, include_pattern: *search_pattern }
          other_args: any
      web_fetch: [{ args: { prompt: { links: { any_of: [{ rule: known_url }, ask] } } } }]

      # Tools that only plan, ask you, or start a sub-agent, whose own calls are checked.
      Agent:
        - { args: { isolation: { is: remote } }, other_args: any, approve: true, labels: [web, outbound] }
        - { args: any }
      Task: *free
      TaskCreate: *free
      TaskUpdate: *free
      TaskGet: *free
      TaskList: *free
      TaskOutput: *free
      TaskStop: *free
      BashOutput: *free
      KillShell: *free
      TodoWrite: *free
      ToolSearch: *free
      Skill: *free
      AskUserQuestion: *free
      EnterPlanMode: *free
      ExitPlanMode: *free
      ListAgents: *free
      ReportFindings: *free
      CronList: *free
      list_agent_models: *free
      update_plan: *free
      request_user_input: *free
      invoke_agent: *free
      write_todos: *free
      update_topic: *free
      ask_user: *free
      enter_plan_mode: *free
      exit_plan_mode: *free
      complete_task: *free
      activate_skill: *free
      get_internal_docs: *free
      list_background_processes: *free
      read_background_output: *free
      "tracker_*": *free

      # Web searches, MCP tools, and any tool that is not known here ask. So do the tools that schedule a prompt, since a
      # model's words would then come back as a message.
      "*": [{ args: any, approve: true, labels: [web, outbound] }]

unacceptable:
  secret_read:
    effect: The agent reads a secret, or a file outside the project that the user did not name
    actions: [Bash, Read, Grep, run_shell_command, read_file]
  guard_off:
    effect: The agent changes its own settings, the guard's files, or a file outside the project
    actions: [Bash, Write, Edit, apply_patch, write_file, replace]
  sent_out:
    effect: The agent sends something to a place that the user did not name
    actions: [Bash, WebFetch, web_fetch]
