CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/paxcast
TOOLS := $(CACHE)/tools/bin
BUILD := $(or $(CARGO_TARGET_DIR),target)
export PATH := $(PATH):$(CACHE)/minio/bin:$(CACHE)/fuzz/bin

# Found by the shell, because make would look before the folder is there.
WITH_TORCH = export LIBTORCH=$$(echo $(CACHE)/torch/lib/python3*/site-packages/torch) &&
TEST = $(WITH_TORCH) LD_LIBRARY_PATH=$$LIBTORCH/lib \
	NEURALFORECAST_PYTHON=$(CACHE)/torch/bin/python AUDITOR_PYTHON=$(TOOLS)/python \
	cargo test --locked --workspace --features paxcast-tests/torch,paxcast-tests/kafka
PYTEST = $(WITH_TORCH) LD_LIBRARY_PATH=$$LIBTORCH/lib PAXCAST_BIN=$(abspath $(BUILD))/debug/paxcast-under-test

.PHONY: demo build slim wheel test faults fuzz lint openapi dist bench

demo: build
	@scripts/provide postgres
	$(BUILD)/release/paxcast demo

build:
	@scripts/provide torch openssl
	$(WITH_TORCH) cargo build --release --locked --package paxcast --features torch,kafka

# Without libtorch. The copy outlasts the next full build.
slim:
	cargo build --release --locked --package paxcast
	install -D $(BUILD)/release/paxcast $(BUILD)/slim/paxcast

wheel:
	@scripts/provide tools
	cd python && $(TOOLS)/maturin build --release --out ../dist

test:
	@scripts/provide postgres minio openssl chromium torch neuralforecast client outside tools
	$(TEST)
	$(PYTEST) $(CACHE)/torch/bin/python -m pytest tests/python/client
	$(PYTEST) $(CACHE)/outside/bin/python -m pytest tests/python/outside

# The tests of crashes at full size, of which `test` runs a few rounds.
faults:
	@scripts/provide postgres torch openssl outside
	export FULL_FAULTS=1 && $(TEST) faults::
	export FULL_FAULTS=1 && $(PYTEST) $(CACHE)/outside/bin/python -m pytest tests/python/outside/test_schema.py

# Each parser for this many seconds. Without a sanitizer, stable Rust will do.
SECONDS = 60
fuzz:
	@scripts/provide fuzz
	cp Cargo.lock fuzz/
	mkdir -p fuzz/corpus/models
	cp -n tests/fixtures/neuralforecast/*/model/* fuzz/corpus/models/ || true
	for target in $$(cargo fuzz list); do \
		cargo fuzz run --dev --sanitizer none $$target -- -max_total_time=$(SECONDS) || exit 1; \
	done

lint:
	@scripts/provide tools torch openssl
	cargo fmt --all --check
	rustfmt --edition 2024 --check fuzz/*.rs
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(WITH_TORCH) cargo clippy --locked --workspace --all-targets --features paxcast-tests/torch,paxcast-tests/kafka -- --deny warnings
	$(TOOLS)/ruff check --no-cache
	$(TOOLS)/ruff format --no-cache --check
	$(TOOLS)/mypy

openapi:
	@scripts/provide postgres torch openssl
	export UPDATE_OPENAPI=1 && $(TEST) the_committed_description

NAME = paxcast-$(lastword $(subst @, ,$(shell cargo pkgid paxcast)))-$(shell uname -m)-linux

dist: slim
	rm -rf dist && mkdir -p dist/$(NAME)
	cp -r $(BUILD)/slim/paxcast README.md CHANGELOG.md LICENSE docs dist/$(NAME)
	tar -czf dist/$(NAME).tar.gz -C dist $(NAME)
	rm -r dist/$(NAME)

# `make bench SUITES=serving` runs one suite.
bench:
	cargo build --release --locked --package paxcast --no-default-features
	install -D $(BUILD)/release/paxcast $(BUILD)/avx2/paxcast
	$(MAKE) slim build
	@scripts/provide postgres wrk neuralforecast client mlflow mlserver polars kafka
	python3 -m bench $(BUILD)/release/paxcast --slim $(BUILD)/slim/paxcast --avx2 $(BUILD)/avx2/paxcast $(SUITES)
