// What the standard library does not offer about folders and the process.
#pragma once

#include <vector>

#include "os/file.hpp"

namespace ferry::os {

/// The names in a folder, sorted.
std::vector<std::string> list_folder(const Path& folder);
/// True for a link that leads nowhere, too.
bool name_exists(const Path& path);
bool is_mount_point(const Path& folder);
bool can_list(const Path& folder);
bool can_write_in(const Path& folder);
/// False if it exists already.
bool make_folder(const Path& folder);
void sync(const Path& file_or_folder);
/// Does nothing if the file is not there.
void remove_file(const Path& path);
void remove_all(const Path& path);
/// Removes a file from its folder by giving it another name.
void set_aside(const Path& path, const Path& aside);
void rename(const Path& from, const Path& to);
void rename_without_replacing(const Path& from, const Path& to);
/// Swaps two names in one step. False if the file system cannot.
bool exchange(const Path& one, const Path& other);
/// Makes a hard link, also of a symbolic one. False if that cannot be done.
bool link(const Path& file, const Path& new_name);
/// Gives the copy the original's mode. False if they still differ in that, owner, group or extended attributes.
bool make_alike(const Path& original, const Path& copy);

/// The bytes that this user may still write on the file system of a path, which need not exist yet. Empty if unknown.
std::optional<std::uint64_t> free_space(const Path& path);

std::uint64_t most_open_files();
/// Differs after each restart of the machine. Empty if unknown.
std::string boot_id();

/// The processors that this process may run on, or fewer if a control group's quota keeps it from using them all.
unsigned processor_count();
/// The kernel's id of the calling thread, which is never 0.
int thread_id();
/// Whether a thread with that id runs in this process.
bool is_own_thread(int id);
/// Empty if it is not set, or the process is privileged.
std::string environment(const char* name);
Path temporary_folder();

}  // namespace ferry::os
