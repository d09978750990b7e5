// A library whose constructor calls back into the program, while dlopen() holds the loader's lock.
extern "C" void while_loading();

namespace {

[[gnu::constructor]] void call_back() { while_loading(); }

}  // namespace
