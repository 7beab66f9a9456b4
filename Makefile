# "make", "make install" and "make installcheck" are PGXS's.  The goals in TOOLS are described in
# docs/contributing.md; they install what they need, so they must not depend on PGXS being there.

EXTENSION = stream_state
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)
SOURCES := $(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c))
HEADER_FILES := $(sort $(wildcard src/*.h src/*/*.h src/*/*/*.h))

TOOLS = test torture psql demo demo-sharded bench lint format dist deb

ifneq ($(filter $(TOOLS),$(MAKECMDGOALS)),)

.PHONY: $(TOOLS)

test:
	@set -f; test/run $(TESTS)

torture:
	@TORTURE_CRASHES=$(or $(CRASHES),50) TORTURE_CLIENTS=$(or $(CLIENTS),6) \
		TORTURE_SEED=$(or $(SEED),$$$$) test/run store_torture

psql:
	@test/with-server psql

demo: export DEMO_CSV := $(value CSV)
demo:
	@test/with-server examples/demo/run "$$DEMO_CSV"

demo-sharded:
	@test/with-server examples/sharded/run

bench:
	@bench/run $(if $(SCALE),--scale $(SCALE)) $(if $(ROUNDS),--rounds $(ROUNDS)) \
		$(if $(PUBLISH),--publish docs/benchmarks.md) $(ONLY)

lint:
	@test/lint

dist deb:
	@packaging/$@ $(EXTVERSION)

format:
	clang-format -i $(SOURCES) $(HEADER_FILES)

else

MODULE_big = $(EXTENSION)
OBJS = $(SOURCES:.c=.o)
PG_CPPFLAGS = -Isrc
PG_CFLAGS = -MMD -MP
DATA_built = sql/$(EXTENSION)--$(EXTVERSION).sql
DATA := $(wildcard sql/$(EXTENSION)--*--*.sql)

# Only the entry points are exported, so that no other library's names can clash with ours.  JIT
# could then not resolve what inlined code refers to, so no bitcode is built.
SHLIB_EXPORTS = exports.txt
override with_llvm = no

EXTRA_CLEAN = $(OBJS:.o=.d) $(SHLIB_EXPORTS) build log output_iso results regression.diffs regression.out

REGRESS := $(filter-out $(EXTENSION)--%,$(basename $(notdir $(sort $(wildcard sql/*.sql)))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
ISOLATION := $(basename $(notdir $(sort $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = $(REGRESS_OPTS) --inputdir=test

PG_CONFIG ?= pg_config

# Against a server that is not set up for stores, run the tests that need none.
ifneq ($(filter installcheck,$(MAKECMDGOALS)),)
STORES_READY := $(shell "$$($(PG_CONFIG) --bindir)/psql" -XAt -d postgres -c \
	"SELECT current_setting('shared_preload_libraries') ~ '$(EXTENSION)' \
		AND current_setting('max_prepared_transactions') <> '0'")
ifeq ($(STORES_READY),f)
$(info Skipping the tests of stores: they need $(EXTENSION) in shared_preload_libraries and \
	max_prepared_transactions above 0.  "make test" runs them on a private server.)
REGRESS := $(filter-out store_% live_% views_% delay% docs%,$(REGRESS))
ISOLATION :=
endif
endif

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server development files were not found: install them \
	(postgresql-server-dev-NN on Debian) or set PG_CONFIG)
endif
include $(PGXS)

# PGXS remembers where awk was on the machine that built the server.
AWK = awk

-include $(OBJS:.o=.d)

src/common/extension.o: override CPPFLAGS += -DEXTENSION_VERSION='"$(EXTVERSION)"'
src/common/extension.o: $(EXTENSION).control

$(SHLIB_EXPORTS): $(SOURCES)
	printf '%s\n' Pg_magic_func _PG_init stream_state_launcher_main stream_state_worker_main > $@
	sed -n 's/^PG_FUNCTION_INFO_V1(\(.*\));/\1 pg_finfo_\1/p' $^ | tr ' ' '\n' >> $@

$(DATA_built): $(sort $(wildcard sql/install/*.sql)) sql/install
	cat $(filter %.sql,$^) > $@

endif
