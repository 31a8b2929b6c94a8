/* Plain data shared by the plugin ABI (plugin.h) and the embedding API (ferry.h).
 *
 * Rules for both:
 * - A struct that begins with `struct_size` only ever grows at its end. Set the field to sizeof the
 *   struct; fields beyond the size that the other side knows read as zero. Other structs are frozen.
 * - Later versions add constants, but no kinds of value. An unknown error code is a failure, an unknown verdict a
 *   denial, an unknown signature status a rejection and an unknown notice a warning. A chunk with an unknown flag
 *   cannot be read from its source. Other unknown flags may be ignored.
 * - A function that can fail returns a ferry_error, or NULL on success. The receiver releases it.
 * - A pointer passed to a call is valid during that call, unless the call says otherwise.
 * - `const char*` is NUL-terminated UTF-8. Text that comes from a file travels as a ferry_str. */
#ifndef FERRY_BASE_H
#define FERRY_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_EXPORT __attribute__((visibility("default")))

/* Not NUL-terminated, and may hold NUL. `data` may be NULL when `size` is 0. */
typedef struct ferry_str {
  const char* data;
  size_t size;
} ferry_str;

enum {
  FERRY_ERROR_INVALID_ARGUMENT = 1,
  FERRY_ERROR_NOT_FOUND = 2,
  FERRY_ERROR_EXISTS = 3,
  FERRY_ERROR_IO = 4,
  FERRY_ERROR_NO_SPACE = 5,
  FERRY_ERROR_UNKNOWN_FORMAT = 6,
  FERRY_ERROR_TRUNCATED = 7,
  FERRY_ERROR_MALFORMED = 8,
  FERRY_ERROR_CHECKSUM = 9,
  FERRY_ERROR_DENIED = 10,
  FERRY_ERROR_UNSUPPORTED = 11,
  FERRY_ERROR_LIMIT = 12,
  FERRY_ERROR_OVERFLOW = 13,
  FERRY_ERROR_CANCELLED = 14,
  FERRY_ERROR_PLUGIN = 15,
  FERRY_ERROR_NO_MEMORY = 16,
  FERRY_ERROR_INTERNAL = 17
};

typedef struct ferry_error {
  uint32_t struct_size;
  int32_t code;
  const char* message;                       /* The place and the cause, on one line. */
  const char* hint;                          /* The remedy. May be NULL or empty. */
  void (*release)(struct ferry_error* self); /* NULL for an error in static storage. */
} ferry_error;

static inline void ferry_error_release(ferry_error* error) {
  if (error && error->release) error->release(error);
}

/* Elements are stored in blocks, so types narrower than a byte and quantised types fit too.
 * For a standard type (F32, BF16, I64, ...; see dtype.hpp) the name is enough and both sizes may be 0. */
typedef struct ferry_dtype {
  ferry_str name;
  uint32_t block_elements;
  uint32_t block_bytes;
} ferry_dtype;

enum {
  FERRY_VALUE_NULL = 0,
  FERRY_VALUE_BOOL = 1,    /* bits: 0 or 1. */
  FERRY_VALUE_INT = 2,     /* bits: an int64_t. */
  FERRY_VALUE_UINT = 3,    /* bits: a uint64_t. */
  FERRY_VALUE_BIG_INT = 4, /* text: lower-case hexadecimal digits, after a '-' if negative. */
  FERRY_VALUE_FLOAT = 5,   /* bits: a double. */
  FERRY_VALUE_STRING = 6,  /* text */
  FERRY_VALUE_BYTES = 7,   /* text */
  FERRY_VALUE_LIST = 8,    /* items. text: the element type of an empty typed array ("u32"), else empty. */
  FERRY_VALUE_TUPLE = 9,   /* items */
  FERRY_VALUE_SET = 10,    /* items */
  FERRY_VALUE_DICT = 11,   /* items: key, value, key, value, ... */
  FERRY_VALUE_TENSOR = 12, /* text: the tensor's name. bits: FERRY_ROLE_* flags. */
  FERRY_VALUE_SYMBOL = 13, /* text: the dotted name of a class or constant. */
  /* An instance, as data. text: its class. items: its arguments (a tuple), its state, and its
   * contents (a list, a dict or null). bits: FERRY_OBJECT_* flags. */
  FERRY_VALUE_OBJECT = 14
};

enum { FERRY_ROLE_REQUIRES_GRAD = 1, FERRY_ROLE_PARAMETER = 2, FERRY_ROLE_NUMPY = 4 };

enum {
  FERRY_OBJECT_INCIDENTAL = 1, /* Its class and state alone are no reason for a flat format to carry a tree. */
  FERRY_OBJECT_NEW = 2         /* The arguments are for the class's __new__, not for a call. */
};

/* A metadata value, or a node of a checkpoint's tree. */
typedef struct ferry_value {
  uint32_t kind;
  uint32_t width; /* Of a number, in bits as stored; 0 when the format does not say. */
  uint64_t bits;
  ferry_str text;
  const struct ferry_value* items;
  size_t item_count;
} ferry_value;

/* Bytes that can be read at any offset from any thread. Owned by the checkpoint it was made for. */
typedef struct ferry_source ferry_source;

/* Tensors in order, metadata and a tree. Reading it is safe from many threads. */
typedef struct ferry_checkpoint ferry_checkpoint;

#define FERRY_NO_TENSOR SIZE_MAX

enum {
  FERRY_TENSOR_NO_DATA = 1, /* Only the shape and dtype were saved. */
  FERRY_TENSOR_CAST = 2,    /* From the core: it is stored in another dtype, so it shows no chunks. */
  FERRY_TENSOR_COMPUTED = 4 /* From the core: a plugin works its values out from other bytes. */
};

typedef struct ferry_tensor {
  uint32_t struct_size;
  uint32_t flags;
  ferry_str name;
  ferry_dtype dtype;
  size_t rank;
  const uint64_t* shape; /* [rank] In elements, slowest axis first. */
  ferry_str location;    /* Where it lived when saved ("cuda:0"); empty when not recorded. */
  /* The core fills in the rest, and ignores it when a tensor is added. */
  uint64_t byte_size; /* When dense. */
  size_t tied_to;     /* The earlier tensor of which this is another name, or FERRY_NO_TENSOR. */
  size_t chunk_count;
  ferry_str made_from; /* What the plugin that computes it says of that; see `explain` in host.h. Since 1.1. */
} ferry_tensor;

enum { FERRY_CHUNK_BIG_ENDIAN = 1, FERRY_CHUNK_CONJUGATE = 2, FERRY_CHUNK_NEGATE = 4 };

/* One box of a tensor and where its bytes are. The arrays have the tensor's rank. */
typedef struct ferry_chunk {
  uint32_t struct_size;
  uint32_t flags;          /* What is still to be done to the stored bytes. */
  const uint64_t* origin;  /* NULL means all zeros. */
  const uint64_t* extent;  /* NULL means the tensor's shape. */
  const uint64_t* strides; /* In blocks, which run along the last axis. NULL means row-major. */
  const ferry_source* source;
  uint64_t byte_offset; /* Of the first element, within the source. */
} ferry_chunk;

/* A tensor's memory, on the host or on a device. Release it once; it may outlive its checkpoint. */
typedef struct ferry_buffer {
  uint32_t struct_size;
  void* data;
  uint64_t size;
  void* owner;
  void (*release)(void* owner);
} ferry_buffer;

enum {
  FERRY_NOTICE_NOTE = 0,
  FERRY_NOTICE_WARNING = 1,
  FERRY_NOTICE_FLAW = 2 /* From a plugin: a warning when converting, and a finding when verifying. */
};

/* What may be done with a pickle global. No verdict lets it run. */
enum {
  FERRY_VERDICT_NONE = 0,  /* From a policy: ask the next one. */
  FERRY_VERDICT_ALLOW = 1, /* A known data type. */
  FERRY_VERDICT_INERT = 2, /* Kept as plain data. */
  FERRY_VERDICT_DENY = 3,  /* The file is refused. */
  FERRY_VERDICT_CODE = 4   /* It records a function or a class, which is left out. Scanning counts it as denied. */
};

#ifdef __cplusplus
}
#endif
#endif
