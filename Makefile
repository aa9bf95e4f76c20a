# The front door. CMakeLists.txt describes the build itself.

PREFIX ?= /usr/local
# Debian's Python, which sees Debian's python3-* packages.
PYTHON ?= /usr/bin/python3
C_FILES = $(shell find src tests bench -name '*.[ch]')

.PHONY: all run cluster test races fuzz soak bench billion docs lint format install deb clean

all:
	@scripts/install-packages build
	@test -f build/build.ninja || cmake -S . -B build -G Ninja
	@cmake --build build

run: all
	@mkdir -p data
	build/suanpan-server --dir data $(ARGS)

# The stock Node.js clients that the tests run.
build/applications/node_modules: tests/e2e/applications/package.json
	@scripts/install-packages node
	install -D -m 644 $< $(@D)/package.json
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --omit=optional --no-audit --no-fund
	@touch $@

cluster: all
	@scripts/install-packages cluster
	scripts/local-cluster build data/cluster $(ARGS)

test: build/applications/node_modules
	@scripts/install-packages build test
	cmake -S . -B build -G Ninja
	cmake -S . -B build/sanitize -G Ninja -DSANITIZE=ON
	cmake --build build --target all unit-tests
	cmake --build build/sanitize --target all unit-tests
	ctest --test-dir build -j2 --output-on-failure
	ctest --test-dir build/sanitize -j2 --output-on-failure
	$(PYTHON) -m pytest -q -n3 --build build
	$(PYTHON) -m pytest -q -n3 --build build/sanitize --swap-engine --io-threads
	$(PYTHON) -m pytest -q -n3 --build build/sanitize $(addprefix tests/e2e/test_,connections.py protocol.py)

# The end-to-end tests under ThreadSanitizer.
races: build/applications/node_modules
	@scripts/install-packages build test
	cmake -S . -B build/races -G Ninja -DSANITIZE=ON -DSANITIZERS=thread
	cmake --build build/races
	$(PYTHON) -m pytest -q -n2 --build build/races --swap-engine --io-threads $(ARGS)

# Takes an hour. ARGS may name targets, and give --seconds for each.
fuzz: all
	@scripts/install-packages test fuzz
	cmake -S . -B build/fuzz -G Ninja -DSANITIZE=ON -DFUZZ=ON -DCMAKE_C_COMPILER=clang
	cmake --build build/fuzz --target fuzz
	PYTHONPATH=tests/e2e $(PYTHON) tests/fuzz/run.py $(ARGS)

# The seeded tests of `make test`, for far longer.
soak: all
	@scripts/install-packages test
	cmake -S . -B build -G Ninja
	cmake --build build --target unit-tests
	SEEDS=20 build/tests/unit/test_durability
	$(PYTHON) -m pytest -q -s --build build tests/e2e/test_kill_rounds.py --kill-rounds 1000
	$(PYTHON) -m pytest -q -n2 --build build tests/e2e/test_oracle.py tests/e2e/test_query_oracle.py \
		tests/e2e/test_script_properties.py --seeds 20
	$(PYTHON) -m pytest -q -n2 --build build tests/e2e/test_failover.py tests/e2e/test_replication_faults.py \
		--failovers 100 --seeds 20 --timeout 0
	$(PYTHON) -m pytest -q -n2 --build build tests/e2e/test_cluster_faults.py --cluster-faults 100 --timeout 0
	$(PYTHON) -m pytest -q --build build tests/e2e/test_limits.py --vast
	$(PYTHON) -m pytest -q -s --build build tests/e2e/test_soak.py --soak-minutes 30

bench: all
	@scripts/install-packages bench
	$(PYTHON) -m bench $(ARGS)

billion: all
	@scripts/install-packages bench
	$(PYTHON) -m bench scale $(ARGS)

docs: all
	@scripts/install-packages docs
	$(PYTHON) scripts/list_commands.py build/suanpan-server >build/commands.md
	$(PYTHON) scripts/list_settings.py build/suanpan-server >build/settings.md
	mv build/commands.md build/settings.md docs/

lint:
	@scripts/install-packages build test lint bench
	@cmake -S . -B build/lint -G Ninja -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF >/dev/null
	@cmake --build build/lint --target fingerprint >/dev/null
	@echo clang-format && clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy && printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -n 4 clang-tidy --quiet -p build/lint
	$(PYTHON) scripts/check_includes.py
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy $(wildcard bench examples scripts)

format:
	clang-format -i $(C_FILES)

install: all
	cmake --install build --prefix $(PREFIX)

deb: all
	@scripts/install-packages deb
	cd build && cpack

clean:
	rm -rf build
