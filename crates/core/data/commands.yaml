# Usage lines of common programs, for the `shell` matcher. A policy takes them in with `include: [commands]`.
#
# A line lists the options that are known to be harmless, and says what each other word is. An option that runs a program
# or opens a file unseen is left out, so a command that has one fits no line. The lines follow the GNU programs.
# docs/reference/shell.md explains the notation.
version: 1

commands:
  # The shell's own commands, and wrappers.
  - echo WORDS
  - printf FORMAT WORDS
  - pwd [-P -L]
  - true|false|:|wait|jobs|whoami|nproc|uname [-a -m -r -s]
  - exit [NUMBER]
  - sleep NUMBER
  - seq NUMBER...
  - date [-u -I -R] [+%s|+%F|+%T|+%Y-%m-%d|+%Y%m%d|+%Y]
  - set (-e -u -x) [-o pipefail|errexit|nounset]
  - set (-o pipefail|errexit|nounset)
  - test (-e -f -d -s -x -r -w -L -n -z TEXT)
  - test ! (-e -f -d -s -x -r -w -L -n -z TEXT)
  - which|type [-a] TEXT...
  - command -v TEXT...
  - command|nohup|env COMMAND
  - time [-p] COMMAND
  - nice [-n NUMBER] COMMAND
  - timeout [--foreground --preserve-status] [-k --kill-after NUMBER] [-s --signal TEXT] NUMBER COMMAND
  - source|. .venv/bin/activate|venv/bin/activate|env/bin/activate|./.venv/bin/activate|./venv/bin/activate
  - start: bash|sh
    then: [-c|-lc|-ec SHELL, "[-e -u -x -n] RUN ..."]

  # Reading files.
  - cat [-A -b -e -E -n -s -t -T -v] [READ...]
  - tac|rev|strings|md5sum|sha1sum|sha256sum|shasum [READ...]
  - head|tail [-q -v -f -NUMBER] [-n -c --lines --bytes NUMBER] [READ...]
  - nl [-b -n -s TEXT] [-v -w -i NUMBER] [READ...]
  - wc [-l -w -c -m -L] [READ...]
  - ls [-1 -a -A -c -C -d -F -g -G -h -i -l -n -o -p -r -R -s -S -t -u -U -v -x -X --all --group-directories-first --color=TEXT] [-I --ignore --sort --time-style TEXT] [READ...]
  - tree [-a -C -d -f -F -i -h -s --dirsfirst --noreport --gitignore --prune] [-L NUMBER] [-I -P TEXT] [READ...]
  - du [-a -c -h -k -m -s] [-d --max-depth NUMBER] [READ...]
  - df [-h -k] [READ...]
  - fold [-s] [-w NUMBER] [READ...]
  - file [-b -i --mime --mime-type] READ...
  - stat [-c --format --printf TEXT] READ...
  - realpath|readlink [-e -f -m] READ...
  - basename|dirname TEXT...
  - od [-a -b -c -x] [-A -t TEXT] [-N -j NUMBER] [READ...]
  - hexdump [-C -c] [-n -s NUMBER] [READ...]
  - xxd [-p] [-l -s -c NUMBER] [READ]
  - cmp|comm [-1 -2 -3 -s] READ READ
  - diff [-a -b -B -c -i -N -q -r -s -u -w -y --brief --unified=NUMBER --color=TEXT] [-U -C NUMBER] SEARCH SEARCH
  - sort [-b -d -f -g -h -n -r -s -u -V -z --unique --reverse --numeric-sort --version-sort] [-k -t TEXT] [-o --output WRITE] [READ...]
  - uniq [-c -d -i -u] [READ] [WRITE]
  - cut [-s --complement] [-b -c -d -f TEXT] [READ...]
  - paste [-s] [-d TEXT] [READ...]
  - column [-t] [-s TEXT] [READ...]
  - tr [-c -d -s] TEXT [TEXT]
  - jq [-n -r -c -s -S -e -M -j --raw-output --compact-output] FILTER [READ...]
  - awk|gawk|mawk [-F -v TEXT] AWK [READ...]

  # Searching.
  - find FIND
  - start: >-
      grep|egrep|fgrep [-a -b -c -E -F -G -h -H -i -I -l -L -n -o -P -q -s -v -w -x -z -Z -NUMBER --line-number --ignore-case
      --count --files-with-matches --only-matching --invert-match --word-regexp --extended-regexp --fixed-strings
      --no-filename --with-filename --line-buffered --quiet --perl-regexp --color=TEXT --colour=TEXT]
      [-A -B -C -m --after-context --before-context --context --max-count NUMBER] [--exclude-dir --binary-files TEXT]
    then:
      - start: ["(-e --regexp TEXT)", TEXT]
        then:
          - "[READ...]"
          - "(-r -R --recursive) [--include NAMES] [SEARCH...]"
          - "(-r -R --recursive) [--exclude SKIPPED] [SEARCH...]"
          - "(-r -R --recursive) [--include --exclude TEXT] [SEARCH...]"
          - "[--include --exclude TEXT] [READ...]"
  # Unless a pattern picks them, ripgrep skips hidden files and the ones that git ignores.
  - start: >-
      rg [-a -c -F -H -i -I -l -n -N -o -P -q -s -S -U -v -w -x --line-number --ignore-case --smart-case --fixed-strings
      --files-with-matches --count --no-heading --heading --only-matching --multiline --word-regexp --json --no-messages
      --pcre2 --files-without-match --count-matches --vimgrep --column --no-filename --with-filename --invert-match --stats]
      [-A -B -C -m -M --after-context --before-context --context --max-count --max-columns --max-depth NUMBER] [-t -T -r --type --type-not --color --sort TEXT]
    then:
      - "(--files) [--hidden --no-ignore -u] [-g --glob TEXT] [READ...]"
      - start: ["(-e --regexp TEXT)", TEXT]
        then: ["[-g --glob NEGATED] [READ...]", "[--hidden --no-ignore -u] [-g --glob NAMES] [SEARCH...]"]
  - fd [-H -I -i -g -F --hidden --no-ignore] [-e -t -d -E --extension --type --max-depth --exclude TEXT] [TEXT] [READ...]
  # Without -0, xargs splits a name at its spaces and so might open any file. Then it may only list or count.
  - xargs grep (-l -L -c) [-i -E -F -w -n -H] TEXT <FOUND
  - xargs wc [-l -w -c] <FOUND
  - xargs -0 grep [-l -L -c -i -E -F -w -n -H -h -o -v] [-A -B -C NUMBER] TEXT <FOUND
  - xargs -0 wc [-l -w -c] <FOUND

  # Changing files.
  - start: ["sed -i ''", sed (-i=.bak|.orig|.backup|.tmp|~ --in-place=.bak|.orig)]
    then:
      - "[-n -E -r -s -z] (-e --expression SED) WRITE..."
      - "[-n -E -r -s -z] SED WRITE..."
  - start: sed [-n -E -r -s -u -z --quiet]
    then: ["(-e --expression SED) [READ...]", "SED [READ...]"]
  - apply_patch <PATCH
  - tee [-a] [WRITE...]
  - touch [-a -c -m] WRITE...
  - mkdir|rmdir [-p -v] WRITE...
  - rm [-f -r -R -d -v] WRITE...
  - cp [-f -n -p -u -v] READ... TARGET
  - cp (-a -r -R) [-f -n -p -u -v] SEARCH... TARGET
  - mv [-f -n -u -v] WRITE... TARGET
  - chmod +x|u+x|a+x|ug+x|u+w|644|664|755|775|600|700|0644|0755 WRITE...

  # Git. `-c` and `config` can name programs to run, and `apply` can write anywhere.
  - start: git
    then:
      - "[--no-pager -P --no-optional-locks] [-C FOLDER] SUBCOMMAND"
      - --version
      - status [-s -b -v -z --short --branch --ignored --porcelain=TEXT -u=TEXT --untracked-files=TEXT] [REVISION...]
      - >-
        log|show|diff|shortlog|rev-list [-p -u -s -w -b -i -R -z -NUMBER --patch --no-patch --oneline --graph --all
        --follow --reverse --merges --no-merges --first-parent --name-only --name-status --numstat --shortstat --summary
        --cached --staged --check --quiet --exit-code --no-color --no-ext-diff --ignore-all-space --count --abbrev-commit
        --left-right --source --no-decorate --ignore-space-change --find-renames --no-renames --relative --raw --merge-base
        --stat=TEXT --decorate=TEXT --color=TEXT --pretty=TEXT --format=TEXT --date=TEXT --word-diff=TEXT --diff-filter=TEXT
        -U=NUMBER --unified=NUMBER -M=TEXT] [-n --max-count --skip NUMBER]
        [-S -G --grep --author --since --until --after --before TEXT] [-L REVISION] [REVISION...]
      - shortlog [-s -n -e --all --no-merges] [REVISION...]
      - reflog [-NUMBER --all --oneline --date=TEXT] [-n NUMBER]
      - reflog show [-NUMBER --all --oneline --date=TEXT] [-n NUMBER] [REVISION]
      - cat-file [-p -t -s -e] REVISION
      - show-ref|for-each-ref [--heads --tags --verify --sort=TEXT --format=TEXT --count=NUMBER] [TEXT...]
      - symbolic-ref [-q --short] TEXT
      - check-ignore [-v -q] TEXT...
      - config [--get] user.name|user.email|remote.origin.url
      - worktree list [--porcelain]
      - remote get-url TEXT
      - blame [-w -s -l -e -M -C --porcelain] [-L TEXT] REVISION...
      - start: grep [-n -i -l -w -c -E -F -P -I -h -v --cached --heading --line-number --name-only] [-A -B -C NUMBER]
        then: ["(-e TEXT) [REVISION...]", "TEXT [REVISION...]"]
      - ls-files|ls-tree [-c -m -o -d -r -s -z --cached --others --modified --exclude-standard --name-only] [REVISION...]
      - rev-parse [-q --verify --short=NUMBER --abbrev-ref --symbolic-full-name --show-toplevel --git-dir --is-inside-work-tree] [REVISION...]
      - describe|merge-base [--tags --always --dirty --all --abbrev=NUMBER] [REVISION...]
      - remote [-v]
      - branch [-a -r -v -d -m -l --all --list --show-current --contains --merged --sort=TEXT] [TEXT...]
      - tag [-l -a --list --contains --sort=TEXT] [-m TEXT] [TEXT...]
      - init [-q] [-b TEXT]
      - add [-A -u -v -N --all --update] [REVISION...]
      - commit [-a -q -s -v --all --amend --no-edit --allow-empty] [-m --message --fixup TEXT] [-F READ] [REVISION...]
      - checkout|switch [-q --detach --ours --theirs] [-b -c TEXT] [ARGUMENT...]
      - restore [-S -W --staged --worktree] [-s --source TEXT] ARGUMENT...
      - reset [-q --soft --mixed] [REVISION...]
      - merge|rebase|cherry-pick|revert [--no-edit --no-ff --ff-only --no-commit --abort --continue] [-m TEXT] [REVISION...]
      - rm [-r -f -q --cached] WRITE...
      - mv [-f] WRITE... TARGET
      - stash [-q -p --stat] [-m TEXT] [push|save|pop|apply|list|show|drop] [ARGUMENT...]
      - fetch|pull [-q --tags --prune --rebase --ff-only] REMOTE [BRANCH]
      - push [-u -q --set-upstream --tags] PUSH_REMOTE [BRANCH]
      - clone [-q] [--depth NUMBER] [-b --branch TEXT] URL [WRITE]

  # The network.
  - >-
    curl [-s -S -f -L -i -I -v --silent --show-error --fail --location --head --compressed] [-m --max-time --retry NUMBER]
    [-X --request GET|HEAD|POST|PUT|PATCH] [-H --header -d --data --json DATA] [-o --output WRITE] URL
  - wget [-q] (-O --output-document WRITE) URL
  - wget [-q] (-O=-) URL

  # The project's own programs, which may be given any words.
  - RUN ...

  # Python.
  - start: python|python3|python3.6|python3.7|python3.8|python3.9|python3.10|python3.11|python3.12|python3.13|python3.14
    then: ["[-u -B -I -O -b -v] [-W TEXT] [-X ARGUMENT] SUBCOMMAND"]
  - start: [pytest|py.test, python -m pytest]
    then:
      - >-
        [-v -q -s -x -l -h --verbose --quiet --exitfirst --lf --ff --nf --sw --last-failed --co --collect-only --no-header
        --no-summary --showlocals --full-trace --disable-warnings --disable-pytest-warnings --doctest-modules --runxfail
        --strict-markers --setup-show --setup-plan --fixtures --cache-clear --no-cov --version --help --cov=ARGUMENT
        --cov-branch --cov-append --stepwise --failed-first --reuse-db --create-db --strict-config]
        [-k -m -r -W -n -p --tb --maxfail --capture --durations --color --timeout --assert --import-mode --log-level
        --log-cli-level --show-capture --doctest-glob --ignore-glob --cov-fail-under --asyncio-mode --dist TEXT]
        [-c --ignore --deselect --rootdir REVISION]
        [--cov-report --junitxml --junit-xml ARGUMENT] [ARGUMENT...]
  - python -m unittest [-v -q -f -b] [-k -p TEXT] [-s -t READ] [ARGUMENT...]
  - python -m doctest|py_compile|compileall [-v -q -f] [ARGUMENT...]
  - python -m json.tool [READ]
  - python -m venv WRITE
  - start: [pip|pip3, python -m pip, uv pip]
    then:
      - --version
      - list|freeze|check [-e --editable] [--format TEXT]
      - show [-f] TEXT...
      - install [-q -U --quiet --upgrade] PACKAGE...
  - start: [mypy|pyright, python -m mypy]
    then:
      - >-
        [--strict --ignore-missing-imports --check-untyped-defs --show-error-codes --no-error-summary --pretty --no-incremental
        --version] [-p -m --python-version --follow-imports TEXT] [--config-file READ] [ARGUMENT...]
  - start: [flake8|pyflakes|pycodestyle|pylint|black|isort, python -m flake8|pyflakes|pycodestyle|pylint|black|isort]
    then:
      - >-
        [-q -v -E --check --check-only --diff --count --statistics --version]
        [-l --max-line-length --line-length --select --ignore --disable --enable --score --profile TEXT] [--rcfile READ] [ARGUMENT...]
  - start: [ruff, python -m ruff]
    then:
      - --version
      - rule TEXT
      - >-
        check|format [-q --fix --unsafe-fixes --show-fixes --no-fix --diff --check --no-cache --statistics]
        [--select --extend-select --ignore --output-format --line-length --target-version TEXT] [ARGUMENT...]
  - start: [coverage, python -m coverage]
    then: ["report|html|xml|json|erase [-m --show-missing]", "run -m pytest|unittest [-q -v -x] [ARGUMENT...]"]
  - start: [sphinx-build, python -m sphinx]
    then: ["[-a -E -n -q -T -v -W -C --keep-going] [-b -M -j TEXT] [-D REVISION] [-c READ] [-d WRITE] READ WRITE"]
  - start: [django-admin, python -m django]
    then: ["test|check|migrate|makemigrations|startproject|startapp [--noinput] [-v --verbosity --settings TEXT] [ARGUMENT...]"]
  - tox [-q -v] [-e SCRIPT] -- ...
  - nox [-s --session SCRIPT] -- ...
  - bandit [-r -q] [ARGUMENT...]
  - mkdocs build [-q --strict]
  - uv|poetry --version|tree|show|check
  - uv venv [WRITE]
  - uv run [-q --frozen --locked --no-sync --offline --all-extras] [--extra --group TEXT] COMMAND
  - poetry|pipenv|pdm run COMMAND
  - uv|poetry add [--dev] PACKAGE...
  - start: python
    then: [--version|-V, -c CODE ..., -m MODULE ..., RUN ..., "[-] <CODE"]

  # JavaScript.
  - start: node
    then:
      - --version|-v
      - -e|-p|--eval CODE
      - --input-type=module -e CODE
      - --test [--test-name-pattern TEXT] [ARGUMENT...]
      - "[--check -c --enable-source-maps --no-warnings --experimental-strip-types] RUN ..."
      - "[-] <CODE"
  - bun|deno --version
  - bun test [ARGUMENT...]
  - bun run build|test|lint|typecheck|format|check
  - deno test|check|lint|fmt [--check] [ARGUMENT...]
  - npm [-s --silent] [--prefix FOLDER] [-w --workspace ARGUMENT] SUBCOMMAND
  - pnpm [-s --silent -r --recursive] [-C --dir FOLDER] [-F --filter ARGUMENT] SUBCOMMAND
  - pnpm exec COMMAND
  - npx --no-install COMMAND
  - start: npm|pnpm|yarn
    then:
      - --version|-v
      - ls|list|why [--all --json] [--depth NUMBER] [TEXT...]
      - test|t|start [-s --silent --workspaces] [-w --workspace ARGUMENT] [ARGUMENT...] -- ...
      - run [-s --silent --if-present --workspaces] [-w --workspace ARGUMENT] [SCRIPT] [ARGUMENT...] -- ...
      - install|i|add [-D -E --save --save-dev --save-exact --dev] PACKAGE...
  - pnpm|yarn build|lint|typecheck|format|check|test [--fix --run --coverage --watchAll=false --watch=false] [-t TEXT] [ARGUMENT...]
  - start: [tsc, npx|pnpm|yarn tsc]
    then: ["[-b --build --noEmit --strict --pretty --incremental --skipLibCheck --version] [-p --project READ] [ARGUMENT...]"]
  - start: [jest|vitest|mocha, npx|pnpm|yarn jest|vitest|mocha]
    then:
      - >-
        [-i -u --run --ci --verbose --silent --bail --coverage --no-coverage --runInBand --passWithNoTests --forceExit
        --detectOpenHandles --watchAll=false --watch=false]
        [-t -g --grep --testNamePattern --testPathPattern --timeout --maxWorkers TEXT] [-c --config READ]
        [--reporter dot|spec|verbose|basic|json] [ARGUMENT...]
  - start: [eslint|prettier, npx|pnpm|yarn eslint|prettier]
    then: ["[-w -l --fix --quiet --check --write --cache] [--ext --max-warnings TEXT] [--format json|stylish] [ARGUMENT...]"]
  - start: ["", npx, pnpm, yarn]
    then: [tsx RUN ..., vite|next build, "playwright test [-g --grep --project --workers TEXT] [ARGUMENT...]"]
  - biome check|lint|format [--write] [ARGUMENT...]

  # Rust and Go. Their builds fetch the dependencies that the project declares.
  - start: cargo
    then:
      - --version|-V
      - +stable|+nightly SUBCOMMAND
      - new|init [--lib --bin] WRITE
      - tree [-d --duplicates --workspace] [-p -i -e --package --invert --edges --depth TEXT]
      - start: [build|check|test|run|bench|doc|fmt|clean|metadata|fix|b|c|t|r, nextest run]
        then:
          - >-
            [-q -v -r --quiet --verbose --release --workspace --all --all-targets --all-features --no-default-features --lib
            --bins --tests --examples --benches --doc --no-run --no-deps --no-fail-fast --locked --frozen --offline --check
            --allow-dirty --allow-staged --keep-going --document-private-items]
            [-p -j -F --package --exclude --jobs --features --bin --test --example --bench --profile --message-format
            --format-version --color TEXT] [--manifest-path --target READ] [TEXT...] -- ...
      - >-
        clippy [-q -r --quiet --release --workspace --all --all-targets --all-features --no-default-features --lib --bins
        --tests --examples --benches --no-deps --locked --frozen --offline --fix --allow-dirty --allow-staged --version]
        [-p -j -F --package --exclude --features --bin --test --message-format --color TEXT]
        [--manifest-path --target READ] [LINT...]
      - add [--dev] [-F --features TEXT] PACKAGE...
  - rustc (--explain TEXT)
  - rustup show
  - rustc|rg|make --version
  - rustc -V
  - rustfmt [--check] [--edition NUMBER] WRITE...
  - start: go
    then:
      - version
      - env GOPATH|GOROOT|GOMOD|GOOS|GOARCH|GOVERSION|GOCACHE|GOMODCACHE|GOFLAGS...
      - doc [-all -src] [ARGUMENT...]
      - mod tidy|verify|graph|download
      - mod init TEXT
      - list -m [all]
      - clean (-testcache)
      - tool cover [-func -html READ] [-o WRITE]
      - >-
        build|test|vet|fmt|list [-v -race -short -cover -json -failfast -benchmem -trimpath]
        [-run -skip -bench -benchtime -count -timeout -tags -parallel -p -shuffle -covermode -coverpkg -f TEXT]
        [-o -coverprofile WRITE] [ARGUMENT...]
      - run [-race] RUN ...
      - get PACKAGE...
  - gofmt|goimports [-l -d -s -w] ARGUMENT...
  - golangci-lint run [--fix] [--timeout TEXT] [ARGUMENT...]
  - staticcheck|shellcheck [ARGUMENT...]

  # C, Java, Ruby, PHP and .NET.
  - make [-s -k -n -B -j=NUMBER] [-C FOLDER] [-f RUN] [SCRIPT...]
  - cmake --build WRITE [-j --parallel NUMBER] [--target SCRIPT] [--config TEXT]
  - cmake [-S READ] [-B WRITE] [-G TEXT] [-D=CMAKE_BUILD_TYPE=Debug|CMAKE_BUILD_TYPE=Release] [READ]
  - ninja [-v] [-j NUMBER] [-C FOLDER] [SCRIPT...]
  - ctest [-V --output-on-failure] [-j NUMBER] [-R TEXT] [--test-dir FOLDER]
  - >-
    gcc|g++|cc|c++|clang|clang++ [-c -g -w -pthread -pedantic -shared -fPIC -fsyntax-only --version -O=TEXT -D=TEXT -l=TEXT
    -std=TEXT -fsanitize=TEXT -W=all|extra|error|pedantic|shadow -I=READ -L=READ] [-o WRITE] [REVISION...]
  - mvn [-q -B -o -am -Dtest=TEXT -DskipTests=TEXT] [-pl TEXT] clean|compile|test|package|verify...
  - gradle [-q --offline --info --stacktrace] [--tests TEXT] clean|build|test|check|assemble...
  - ruby [-w -c -I=READ] RUN ...
  - bundle exec COMMAND
  - rspec|rubocop [-a --fail-fast] [-e TEXT] [ARGUMENT...]
  - rake [SCRIPT...]
  - just [--list] [SCRIPT]
  - java -version|--version
  - php [-l] RUN ...
  - dotnet build|test [--no-restore --no-build] [-c --configuration --filter TEXT] [ARGUMENT]
