EXTENSION = replapply
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'.*/\1/p" $(EXTENSION).control)

MODULE_big = replapply
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
PG_CPPFLAGS = -Isrc -I$(libpq_srcdir)
SHLIB_LINK_INTERNAL = $(libpq)

INSTALL_SQL = $(sort $(wildcard src/install/[0-9]*.sql))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql
DATA = $(sort $(wildcard src/install/upgrades/*.sql))

# No function of ours is worth inlining by JIT, so don't ask for clang.
override with_llvm = no

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard specs/*.spec))))
ISOLATION_OPTS = --load-extension=$(EXTENSION)

# These goals install PostgreSQL where it is missing, so they can't need PGXS.
SCRIPT_GOALS = bench connect deb demo dist harden lint test test-connect

ifeq ($(filter $(SCRIPT_GOALS),$(MAKECMDGOALS)),)
PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# Export only entry points, as the server arranges by itself from 16 on.
ifeq ($(MAJORVERSION)-$(PORTNAME),15-linux)
SHLIB_LINK += -Wl,--version-script=src/exports.map
$(shlib): src/exports.map
endif

src/catalog/extension.o: override CPPFLAGS += -DLIBRARY_VERSION='"$(EXTVERSION)"'
src/catalog/extension.o: $(EXTENSION).control

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(INSTALL_SQL)
	cat $^ > $@
endif

.PHONY: $(SCRIPT_GOALS)
$(SCRIPT_GOALS):
	@scripts/$@
