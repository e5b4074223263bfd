# The lab's programs and state are kept in .lab/. See tests/lab/README.md.
export CARGO_TARGET_DIR ?= target
lab := tests/lab/lab
tools := $(or $(LAB_TOOLS),.lab/tools)
runbook := $(CARGO_TARGET_DIR)/debug/runbook
site := "$(tools)/py/bin/python" -B tests/lab/sample_site.py
bench := LAB_TOOLS="$(abspath $(tools))" "$(tools)/py/bin/python" -B
benched := "$(CARGO_TARGET_DIR)/release/runbook"
scripts := .ci/run src/cluster/helm/post_render.sh scripts/dist fuzz/instrument fuzz/run tests/run $(addprefix tests/conformance/mocks/,sandbox stand-in) $(addprefix tests/lab/,lab policy-rc.d box/init node/init systemd/init *.sh systemd/*.sh dnf/*.sh)

.PHONY: help demo lab lab-down test bench fuzz lint reference dist build install-lab
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 16

demo: install-lab build ## start the lab, run the sample site twice, stop the lab
	@$(lab) with $(site) demo "$(runbook)" apply

lab: install-lab build ## start the lab afresh, and leave it up
	@$(lab) up
	@echo 'For kubectl:   eval "$$($(lab) env)"'
	@printf 'Run the site:  ' && $(lab) with $(site) command "$(runbook)" apply 2>/dev/null
	@echo 'Stop the lab:  make lab-down'

lab-down: ## stop the lab
	@$(lab) down

test: install-lab build ## every suite, then a summary; `suites=faults` or `cases=k8s` for less
	@$(lab) install-ansible
	@tests/run "$(runbook)" $(suites) --cases $(cases)

bench: install-lab ## time a release build beside its peers and at ten times the size; needs root
	@$(lab) install-peers
	cargo build --locked --release
	@$(lab) with sh -c '$(bench) benches/peers.py $(benched) --chart docs/performance.svg && $(bench) benches/scale.py $(benched)'

lint: ## rustfmt, clippy, shellcheck, actionlint, ruff and mypy
	@$(lab) install-linters
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/src/main.rs
	cargo clippy --locked --all-targets -- --deny warnings
	"$(tools)/shellcheck/bin/shellcheck" $(scripts)
	@# actionlint 1.7 is older than GitHub's `concurrency.queue`.
	PATH="$(abspath $(tools))/shellcheck/bin:$$PATH" actionlint -ignore 'unexpected key "queue"' docs/ci/github.yml
	"$(tools)/lint/bin/ruff" format --check
	"$(tools)/lint/bin/ruff" check
	"$(tools)/lint/bin/mypy"

reference: build ## rewrite docs/modules from the modules' declarations
	rm -f docs/modules/*.md
	"$(runbook)" doc --markdown docs/modules

fuzz: ## fuzz each parser for ten minutes; `seconds=60 targets=yaml` for less
	@fuzz/run $(or $(seconds),600) $(targets)

profile ?= release
dist: ## an archive of the binary, man pages and completions, with its checksum, in target/dist
	cargo build --locked --profile $(profile)
	scripts/dist "$(CARGO_TARGET_DIR)/$(subst dev,debug,$(profile))/runbook" "$(CARGO_TARGET_DIR)/dist"

build:
	cargo build --locked

install-lab:
	@$(lab) install
