// What `tenon-info FILE` prints.
#pragma once

#include <ostream>
#include <string>

/// Writes the file's format, its metadata, and each tensor's name, type and shape. Reads no data.
void list_file(const std::string &path, std::ostream &out);
