CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/paxcast
TOOLS := $(CACHE)/tools/bin
BUILD := $(or $(CARGO_TARGET_DIR),target)
export PATH := $(PATH):$(CACHE)/minio/bin

.PHONY: demo build test lint openapi dist bench

demo: build
	@scripts/provide postgres
	$(BUILD)/release/paxcast demo

build:
	cargo build --release --locked --package paxcast

test:
	@scripts/provide postgres minio
	cargo test --locked --workspace

lint:
	@scripts/provide tools
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(TOOLS)/ruff check --no-cache
	$(TOOLS)/ruff format --no-cache --check
	$(TOOLS)/mypy

openapi:
	UPDATE_OPENAPI=1 cargo test --workspace the_committed_description

NAME = paxcast-$(lastword $(subst @, ,$(shell cargo pkgid paxcast)))-$(shell uname -m)-linux

dist: build
	rm -rf dist && mkdir -p dist/$(NAME)
	cp -r $(BUILD)/release/paxcast README.md CHANGELOG.md LICENSE docs dist/$(NAME)
	tar -czf dist/$(NAME).tar.gz -C dist $(NAME)
	rm -r dist/$(NAME)

# `make bench SUITES=serving` runs one suite.
bench: build
	@scripts/provide postgres wrk neuralforecast mlflow mlserver
	python3 -m bench $(BUILD)/release/paxcast $(SUITES)
