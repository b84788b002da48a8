# One compiler process can take 8 GiB on the generated AWS SDK, so targets never run side by side.
.NOTPARALLEL:
.PHONY: help demo build test lint simulation company faults bench install-check release lambda agent dist deploy undeploy
.PHONY: schema docs permissions prices prometheus kubernetes terraform-validate

# Give these after the target, as in `make deploy POLICY=policy.yaml`. The environment cannot set them.
STACK = gpusweep
POLICY =
SET =
FORCE =
ARCH = x86_64
AGENT_ARCH = x86_64
SEEDS = 1000

PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
PIP := -m pip install --quiet --disable-pip-version-check
TOOLS := $(VENV)/.installed
CARGO_LAMBDA_VERSION := 1.9.2
LAMBDA_TOOLS := $(VENV)/.cargo-lambda-$(CARGO_LAMBDA_VERSION)
CUSTODIAN := $(VENV)/custodian
S3_TOOLS := $(VENV)/s3-tools
TERRAFORM := $(or $(shell command -v terraform),$(VENV)/terraform/bin/terraform)
PROMETHEUS := $(or $(GPUSWEEP_PROMETHEUS),$(VENV)/prometheus/bin/prometheus)
KUBERNETES := $(or $(GPUSWEEP_KUBERNETES),$(VENV)/kubernetes/bin)/kube-apiserver
AWS_PROVIDER := $(VENV)/terraform-provider-aws
export CHECKPOINT_DISABLE := 1

PROGRAMS := gpusweep gpusweep-agent gpusweep-host gpusweep-lambda
ZIP := target/lambda/gpusweep-lambda/bootstrap.zip
# Zig links against an old glibc. The same flags everywhere let one set of compiled dependencies serve all.
release_build = PATH="$(BIN):$$PATH" cargo lambda build --locked --release --disable-optimizations --$(subst _,-,$(1))
RELEASE_BUILD := $(call release_build,$(ARCH))
# For another architecture than the function's it is a second long build, so `deploy` makes it only when asked.
DEPLOY_AGENT := $(if $(filter $(ARCH),$(AGENT_ARCH))$(findstring InstallAgent,$(SET)),agent)

# `deploy` runs the command here, which a release build for another system cannot do.
ifeq ($(shell uname -sm),Linux $(subst arm64,aarch64,$(ARCH)))
LOCAL_BUILD := release
LOCAL_COMMAND := target/bin/gpusweep
else
LOCAL_BUILD := build
LOCAL_COMMAND := target/debug/gpusweep
endif

# In a folder of its own, so that it never replaces the command that the tests run.
WITHOUT_AWS := --no-default-features --target-dir target/demo
OPTIMIZED := --config profile.dev.package.gpusweep.opt-level=3
MYPY := "$(BIN)/mypy" --strict
scripts = $(foreach folder,$(1),$(filter-out $(folder)/test_% $(folder)/conftest.py,$(wildcard $(folder)/*.py)))

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-19s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Sweep the bundled sample estate: no account, no network
	cargo run --locked $(WITHOUT_AWS) --bin gpusweep -- demo

build:
	cargo build --locked

test: build $(TOOLS) $(PROMETHEUS) $(KUBERNETES) ## Run the Rust tests, then the built binaries against mock services on loopback
	cargo test --locked
	"$(BIN)/pytest" tests -n 2

lint: $(TOOLS) $(TERRAFORM) ## Check the Rust, the Python, the CloudFormation templates and the Terraform module
	cargo fmt --check
	cargo clippy --all-targets --locked -- -D warnings
	cargo clippy --all-targets --locked $(WITHOUT_AWS) -- -D warnings
	cargo clippy --locked $(WITHOUT_AWS) --features agent -- -D warnings
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	$(MYPY) $(call scripts,infra/tools)
	MYPYPATH=tests/e2e $(MYPY) $(call scripts,tests/bench tests/fixtures/checkpoints tests/pages tests/simulation tests/trace)
	MYPYPATH=tests/e2e $(MYPY) $(call scripts,tests/faults) tests/install_programs.py
	MYPYPATH=tests/e2e $(MYPY) -m harness.cluster_workloads
	"$(BIN)/cfn-lint" infra/*.yaml infra/kubernetes/access-entry.yaml
	"$(TERRAFORM)" fmt -check -diff infra/terraform

simulation: ## Run 1,000 seeds of the simulation, and see it fail without each safeguard
	GPUSWEEP_SIMULATION_SEEDS=$(SEEDS) cargo test --locked --lib $(WITHOUT_AWS) $(OPTIMIZED) -- ninety_days troubled_nights \
		a_contest whichever_calls
	$(PYTHON) tests/simulation/remove_fixes.py $(OPTIMIZED)

company: ## Run five simulated weeks of a company, and score the last: POLICY=FILE for another policy
	GPUSWEEP_COMPANY_POLICY="$(POLICY)" cargo test --locked --lib $(WITHOUT_AWS) $(OPTIMIZED) -- --ignored whole_company

faults: build $(TOOLS) ## Run the built binaries through 1,000 seeded runs of faults and kills
	PYTHONPATH=tests:tests/e2e "$(BIN)/python" -m faults $(FAULTS)

bench: release $(TOOLS) $(PROMETHEUS) $(KUBERNETES) $(CUSTODIAN)/.installed $(S3_TOOLS)/bin/minio ## Measure the release build, beside Cloud Custodian and rclone
	PYTHONPATH=tests/e2e "$(BIN)/python" tests/bench/bench.py --bin target/bin --custodian $(CUSTODIAN)/bin/custodian \
		--s3-tools $(S3_TOOLS)/bin $(BENCH)

install-check: build dist $(TOOLS) ## Try each way of installing, outside the checkout
	"$(BIN)/pytest" tests/e2e/installation.py

release: $(LAMBDA_TOOLS) ## Build the four programs for Linux, into target/bin
	$(RELEASE_BUILD)
	mkdir -p target/bin
	for name in $(PROGRAMS); do install -m 755 target/lambda/$$name/bootstrap target/bin/$$name || exit; done

lambda: $(LAMBDA_TOOLS) ## Build target/lambda/gpusweep-lambda/bootstrap.zip for provided.al2023
	$(RELEASE_BUILD) --bin gpusweep-lambda --output-format zip

agent: $(LAMBDA_TOOLS) ## Build target/agent/gpusweep-agent.tar.gz, for each of AGENT_ARCH="x86_64 arm64"
	mkdir -p target/agent
	$(foreach arch,$(AGENT_ARCH),$(call release_build,$(arch)) --bin gpusweep-agent --bin gpusweep-host && \
		install -m 755 target/lambda/gpusweep-agent/bootstrap target/agent/$(arch) && \
		install -m 755 target/lambda/gpusweep-host/bootstrap target/agent/host-$(arch) &&) \
		"$(BIN)/python" infra/tools/dist.py --out target/agent \
		--agents $(addprefix target/agent/,$(AGENT_ARCH)) --hosts $(addprefix target/agent/host-,$(AGENT_ARCH))

dist: release ## Pack the command, the agent and the function into target/dist, with checksums
	rm -rf target/dist
	"$(BIN)/python" infra/tools/dist.py --binaries target/bin --out target/dist

deploy: $(LOCAL_BUILD) lambda $(DEPLOY_AGENT) ## Build, then run gpusweep deploy without asking: POLICY=FILE SET="NAME=VALUE ..."
	@set -f; $(LOCAL_COMMAND) deploy --yes --stack "$(STACK)" --zip $(ZIP) --policy "$(POLICY)" $(if $(FORCE),--force) \
		$(if $(DEPLOY_AGENT),--agent target/agent/gpusweep-agent.tar.gz) $(if $(SET),--set $(SET))

undeploy: $(LOCAL_BUILD) ## Build, then run gpusweep undeploy
	@$(LOCAL_COMMAND) undeploy --stack "$(STACK)" $(if $(FORCE),--force)

schema: ## Regenerate policies/policy.schema.json
	mkdir -p target
	cargo run --locked --quiet --bin gpusweep -- schema > target/policy.schema.json
	mv target/policy.schema.json policies/policy.schema.json

docs: ## Regenerate docs/commands.md and docs/policy-keys.md
	GPUSWEEP_WRITE_DOCS=1 cargo test --locked --lib references

permissions: build ## Regenerate the roles' statements and the agent's resources in infra/*.yaml
	$(PYTHON) infra/tools/permissions.py --gpusweep target/debug/gpusweep

prices: build ## Refresh the bundled prices from the Price List API, with your AWS credentials
	target/debug/gpusweep prices --out target/prices.csv
	mv target/prices.csv src/domain/catalog/prices.csv

prometheus: $(PROMETHEUS) ## Install the Prometheus that the tests run, from conda-forge

kubernetes: $(KUBERNETES) ## Install the etcd, Kubernetes servers and kubectl that the tests run, from conda-forge

terraform-validate: export TF_DATA_DIR := $(CURDIR)/target/terraform
terraform-validate: $(TERRAFORM) $(AWS_PROVIDER)/plugins ## Validate the module offline, with a 1.3 GB provider from conda-forge
	"$(TERRAFORM)" -chdir=infra/terraform init -backend=false -plugin-dir="$(abspath $(AWS_PROVIDER))/plugins"
	"$(TERRAFORM)" -chdir=infra/terraform validate

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(TOOLS): tests/requirements.txt | $(VENV)/pyvenv.cfg
	"$(BIN)/python" $(PIP) -r $<
	touch $@

$(LAMBDA_TOOLS): | $(VENV)/pyvenv.cfg
	"$(BIN)/python" $(PIP) cargo-lambda==$(CARGO_LAMBDA_VERSION)
	touch $@

# Custodian pins its own boto3.
$(CUSTODIAN)/.installed: tests/bench/requirements.txt | $(VENV)/pyvenv.cfg
	$(PYTHON) -m venv $(CUSTODIAN)
	$(CUSTODIAN)/bin/python $(PIP) -r $<
	touch $@

$(S3_TOOLS)/bin/minio: | $(TOOLS)
	"$(BIN)/python" tests/bench/install_s3_tools.py $(S3_TOOLS)

$(VENV)/prometheus/bin/prometheus: | $(TOOLS)
	"$(BIN)/python" tests/install_programs.py prometheus $(VENV)/prometheus

$(VENV)/kubernetes/bin/kube-apiserver: | $(TOOLS)
	"$(BIN)/python" tests/install_programs.py kubernetes $(VENV)/kubernetes

$(VENV)/terraform/bin/terraform: | $(VENV)/pyvenv.cfg
	@command -v micromamba >/dev/null || { echo "Install Terraform, or micromamba to fetch it." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(VENV)/terraform" --channel conda-forge terraform

$(AWS_PROVIDER)/plugins: | $(VENV)/pyvenv.cfg
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches the provider." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(abspath $(AWS_PROVIDER))" --channel conda-forge terraform-provider-aws=6.46.0
