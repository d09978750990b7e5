#include "io/provenance.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "os/fd.hpp"

namespace hearth::detail {

bool Provenance::is_inherited() const noexcept { return fork_detector_.has_forked(); }

void Provenance::note_adopted(bool found_nonblocking, bool changed) noexcept {
  found_nonblocking_ = found_nonblocking;
  changed_flags_ = changed;
}

void Provenance::note_created(std::string path) noexcept {
  struct stat about{};
  if (::lstat(path.c_str(), &about) != 0) return;
  path_ = std::move(path);
  device_ = about.st_dev;
  inode_ = about.st_ino;
}

void Provenance::insist_on_nonblocking(int fd) noexcept {
  if (!(found_nonblocking_ || (changed_flags_ && is_inherited()))) return;
  if ((::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0) return;
  os::set_nonblocking(fd, true);
  note_adopted(false, true);
}

// The socket still holds its file's inode, so no successor's can have the same number.
void Provenance::before_close(int fd, bool is_kept) noexcept {
  if (address_) note_closed(*address_);
  if (is_kept) return;
  if (changed_flags_ && !is_inherited()) os::set_nonblocking(fd, found_nonblocking_);
  struct stat about{};
  if (!path_.empty() && ::lstat(path_.c_str(), &about) == 0 && about.st_dev == device_ &&
      about.st_ino == inode_) {
    ::unlink(path_.c_str());
  }
}

}  // namespace hearth::detail
