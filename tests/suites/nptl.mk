# Builds glibc's tests of threads against the installed glibc. It runs in a directory that holds
# glibc's source as glibc/, and needs --keep-going, since tests of glibc's internals do not compile.

folders := glibc/nptl glibc/sysdeps/pthread
vpath %.c $(folders) glibc/support
vpath %.cc $(folders)

stems = $(basename $(notdir $(wildcard $1)))
names := $(sort $(call stems,$(folders:=/tst-*.c) $(folders:=/tst-*.cc)))
modules := $(foreach name,$(names),$(if $(findstring mod,$(name)),$(name)))
# Nothing can be preloaded into a static program. The others are parts of tests.
tests := $(filter-out $(modules) %-static %aux %-common %-wrappers tst-cancel-self-cleanup,$(names))
support := $(call stems,glibc/support/support*.c glibc/support/x*.c glibc/support/time*.c) \
  check delayed_exit ignore_stderr oom_error set_fortify_handler paths temp_file write_message

# Most of glibc's private headers would clash with the installed ones. These parts stand alone.
borrowed := malloc nptl posix support sysdeps test-skeleton.c sysdeps/generic/tst-stack-align.h \
  $(addprefix sysdeps/unix/sysv/linux/,tst-skeleton-affinity.c tst-skeleton-thread-affinity.c) \
  $(addprefix include/,allocate_once.h array_length.h dso_handle.h intprops.h libc-diag.h \
    libc-pointer-arith.h scratch_buffer.h)
# The little that tests use of these headers is in nptl_prelude.h.
emptied := atomic.h config.h descr.h elf/dl-tunables.h pthreadP.h pthreaddef.h stackinfo.h sysdep.h

CPPFLAGS := -w -Iinclude $(addprefix -idirafter ,$(folders) glibc/support) -D_GNU_SOURCE \
  -include $(dir $(MAKEFILE_LIST))nptl_prelude.h -DOBJDIR_PATH='"$(CURDIR)"' -DOBJPFX='"$(CURDIR)/lib/"'
flags = -O2 -g1 $(CPPFLAGS) $(CFLAGS-$(<F))
link = -Wl,-rpath,$(CURDIR)/lib $(LDFLAGS-$(@F)) $(LDLIBS-$(@F))

all: $(tests:%=bin/%) $(modules:%=lib/%.so) stack4-copies nptl_db/libthread_db.so

list:
	@echo $(tests)

# Each test's own flags are taken from glibc's makefiles.
include flags.mk
flags.mk:
	mkdir -p bin include/elf lib support
	ln -sfr $(borrowed:%=glibc/%) include
	touch $(emptied:%=include/%)
	echo 'const char support_objdir_root[] = OBJDIR_PATH;' >paths.c
	grep -hE '^(CFLAGS|LDFLAGS|LDLIBS)-tst[^<\\]*$$' $(folders:=/Makefile) >$@

# Some of the support library needs glibc's internals too. A test that uses such a part fails to link.
support/%.o: %.c
	-$(CC) $(flags) -c $< -o $@
libsupport.a: $(support:%=support/%.o)
	$(AR) rcs $@ support/*.o

lib/%.so: %.c
	$(CC) $(flags) -shared -fPIC -Wl,-soname,$(@F) $^ -o $@ $(link)
bin/%: %.c libsupport.a
	$(CC) $(flags) $(filter-out %.a,$^) libsupport.a -lm -o $@ $(link)
bin/%: %.cc libsupport.a
	$(CXX) $(flags) $^ -o $@ $(link)

LDFLAGS-tst-fini1 := -Wl,--no-as-needed
bin/tst-fini1: lib/tst-fini1mod.so
bin/tst-_res1: lib/tst-_res1mod1.so lib/tst-_res1mod2.so
bin/tst-audit-threads: lib/tst-audit-threads-mod2.so
lib/tst-_res1mod2.so: lib/tst-_res1mod1.so

# The test that attaches gdb expects this where glibc's own build leaves it.
nptl_db/libthread_db.so:
	mkdir -p $(@D)
	ln -s $$($(CC) -print-file-name=$(@F).1) $@.1
	ln -s $(@F).1 $@

# This test loads 400 copies of its module.
stack4-copies: lib/tst-stack4mod.so
	for i in $$(seq 0 19); do for j in $$(seq 0 19); do cp $< lib/tst-stack4mod-$$i-$$j.so; done; done
