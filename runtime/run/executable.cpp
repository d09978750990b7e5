#include "run/executable.hpp"

#include <gelf.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <sstream>

#include "os/fd.hpp"
#include "text/text.hpp"

namespace hearth::detail {
namespace {

namespace fs = std::filesystem;

// The kernel follows no longer a chain of scripts.
constexpr int most_interpreters = 5;

std::string_view string_at(Elf* elf, std::size_t table, std::size_t offset) noexcept {
  const char* found = elf_strptr(elf, table, offset);
  return found != nullptr ? found : "";
}

std::string loader_of(Elf* elf) {
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_INTERP) continue;
    const auto offset = static_cast<std::int64_t>(segment.p_offset);
    const Elf_Data* data = elf_getdata_rawchunk(elf, offset, segment.p_filesz, ELF_T_BYTE);
    if (data == nullptr || data->d_size == 0) break;
    const std::string_view name{static_cast<const char*>(data->d_buf), data->d_size};
    return std::string{name.substr(0, name.find('\0'))};
  }
  return {};
}

void read_dynamic(Executable& found, Elf* elf, Elf_Data* entries, std::size_t strings) {
  GElf_Dyn entry{};
  for (int i = 0; gelf_getdyn(entries, i, &entry) != nullptr; ++i) {
    if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_SONAME) continue;
    const std::string_view name = string_at(elf, strings, entry.d_un.d_val);
    found.is_loader |= entry.d_tag == DT_SONAME && name.starts_with("ld-linux");
    found.needs_asan |= name.starts_with("libasan.") || name.starts_with("libclang_rt.asan");
  }
}

bool defines(std::string_view name, Elf* elf, Elf_Data* symbols, std::size_t strings) noexcept {
  GElf_Sym symbol{};
  for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
    if (symbol.st_shndx != SHN_UNDEF && string_at(elf, strings, symbol.st_name) == name)
      return true;
  }
  return false;
}

Executable read_elf(int fd) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> owner{elf_begin(fd, ELF_C_READ_MMAP, nullptr), elf_end};
  Elf* elf = owner.get();
  Executable found;
  GElf_Ehdr header{};
  if (gelf_getehdr(elf, &header) == nullptr) return found;
  found.is_elf = true;
  found.machine = header.e_machine;
  found.word_class = gelf_getclass(elf);
  found.interpreter = loader_of(elf);

  std::size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  GElf_Shdr section{};
  for (Elf_Scn* each = elf_nextscn(elf, nullptr); gelf_getshdr(each, &section) != nullptr;
       each = elf_nextscn(elf, each)) {
    const std::string_view name = string_at(elf, names, section.sh_name);
    found.is_go |= name == ".go.buildinfo" || name == ".note.go.buildid";
    if (section.sh_type == SHT_DYNAMIC) {
      read_dynamic(found, elf, elf_getdata(each, nullptr), section.sh_link);
    } else if (section.sh_type == SHT_DYNSYM) {
      found.has_asan_options =
          defines("__asan_default_options", elf, elf_getdata(each, nullptr), section.sh_link);
    }
  }
  return found;
}

// As the kernel has it, a carriage return is part of a name.
Executable read_script(std::string_view line) {
  constexpr std::string_view blanks = " \t";
  line = line.substr(0, line.find('\n'));
  line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
  Executable found;
  found.interpreter = line.substr(0, line.find_first_of(blanks));
  found.interpreters_argument = text::trim(line.substr(found.interpreter.size()));
  return found;
}

// The loader then ignores LD_PRELOAD.
std::optional<std::string> privilege_of(const fs::path& file) {
  struct stat status{};
  struct statvfs mount{};
  if (::stat(file.c_str(), &status) != 0 || ::statvfs(file.c_str(), &mount) != 0 ||
      (mount.f_flag & ST_NOSUID) != 0) {
    return std::nullopt;
  }
  if (::getuid() != 0 && ::getxattr(file.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities";
  if (::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) return std::nullopt;
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != ::getuid()) return "is setuid";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != ::getgid()) return "is setgid";
  return std::nullopt;
}

std::optional<std::string> obstacle_in_binary(const fs::path& file, const Executable& program) {
  if (const auto privilege = privilege_of(file))
    return *privilege + ", and the loader adds no library to such a program";
  if (!program.is_elf) return std::nullopt;
  const Executable own = Executable::read("/proc/self/exe");
  if (program.machine != own.machine || program.word_class != own.word_class)
    return "is built for another architecture";
  if (program.is_go) return about_go;
  if (program.is_loader) return std::nullopt;
  if (program.interpreter.empty()) return "is linked statically";
  if (fs::path{program.interpreter}.filename() != fs::path{own.interpreter}.filename())
    return "uses another C library, whose loader is " + text::quote(program.interpreter);
  // Its options would hide those with which the preloaded library keeps it from aborting.
  if (program.needs_asan && program.has_asan_options) return "is built with AddressSanitizer";
  return std::nullopt;
}

fs::path interpreter_of(const Executable& script) {
  if (fs::path{script.interpreter}.filename() != "env") return script.interpreter;
  return find_program(script.interpreters_argument).value_or(script.interpreter);
}

bool is_regular(const fs::path& file) noexcept {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored);
}

}  // namespace

Executable Executable::read(const fs::path& file) {
  if (!is_regular(file)) return {};
  const os::Fd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 256> room{};
  const ssize_t length = ::pread(fd.get(), room.data(), room.size(), 0);
  if (length <= 0) return {};
  const std::string_view start{room.data(), static_cast<std::size_t>(length)};
  return start.starts_with("#!") ? read_script(start.substr(2)) : read_elf(fd.get());
}

std::optional<fs::path> find_program(const std::string& name) {
  const auto can_run = [](const fs::path& file) {
    return is_regular(file) && ::access(file.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos)
    return can_run(name) ? std::optional<fs::path>{name} : std::nullopt;
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): there is one thread
  std::istringstream directories{std::string{path != nullptr ? path : "/bin:/usr/bin"} + ':'};
  for (std::string directory; std::getline(directories, directory, ':');) {
    if (fs::path file = fs::path{directory} / name; can_run(file)) return file;
  }
  return std::nullopt;
}

std::optional<std::string> obstacle_in(const fs::path& program) {
  fs::path file = program;
  for (int depth = 0; depth <= most_interpreters; ++depth) {
    const Executable found = Executable::read(file);
    if (!found.is_elf && !found.interpreter.empty()) {
      file = interpreter_of(found);
      continue;
    }
    const std::optional<std::string> obstacle = obstacle_in_binary(file, found);
    if (!obstacle) break;
    return (depth == 0 ? "it " : "its interpreter " + text::quote(file.native()) + ' ') + *obstacle;
  }
  return std::nullopt;
}

std::optional<std::string> missing_interpreter_of(const fs::path& program) {
  std::string file = program;
  for (int depth = 0; depth <= most_interpreters; ++depth) {
    file = Executable::read(file).interpreter;
    if (file.empty()) break;
    if (::access(file.c_str(), F_OK) != 0) return file;
  }
  return std::nullopt;
}

}  // namespace hearth::detail
