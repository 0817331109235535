// A result under way. NumPy's and all on a GPU are allocated by their own library. The others are
// ours until they are written, and are then handed over through DLPack, with no copy.
#pragma once

#include <memory>
#include <new>

#include "array.h"
#include "gemcut/detail/machine.h"

namespace gemcut::dlpack {

inline nb::object tuple_of(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.rank()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int dim = 0; dim < dims.rank(); ++dim) {
    PyTuple_SetItem(tuple.ptr(), dim, nb::int_(dims[dim]).release().ptr());
  }
  return tuple;
}

/// The address of a new array's data. This takes a third of the time that DLPack would.
inline void* start_of_buffer(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_WRITABLE) != 0) throw nb::python_error();
  void* const start = buffer.buf;
  PyBuffer_Release(&buffer);
  return start;
}

/// Host memory with its own description.
class HostBlock {
 public:
  explicit HostBlock(const Array& array) : sizes_(array.sizes), strides_(array.strides) {
    std::size_t bytes = array.type.bits / 8;
    for (int dim = 0; dim < array.rank(); ++dim) {
      if (__builtin_mul_overflow(bytes, sizes_[dim], &bytes) || bytes > PTRDIFF_MAX)
        throw std::bad_alloc();
    }
    // Aligning by hand is several times as quick as asking for it. JAX would copy other blocks.
    std::size_t room = bytes + kAlignment;
    storage_ = std::make_unique_for_overwrite<std::byte[]>(room);
    void* data = storage_.get();
    std::align(kAlignment, bytes, data, room);
    detail::prefer_huge_pages(data, bytes);
    managed_ = {.manager = this,
                .deleter = [](ManagedTensor* own) { destroy(own->manager); },
                .tensor = {.data = data,
                           .device = array.place,
                           .ndim = array.rank(),
                           .dtype = array.type,
                           .shape = &sizes_[0],
                           .strides = &strides_[0]}};
  }

  [[nodiscard]] void* data() const { return managed_.tensor.data; }

  static nb::object hand_over(std::unique_ptr<HostBlock> block, const Library& library) {
    if (library.exchange != nullptr) {
      void* object = nullptr;
      if (library.exchange->adopt(&block.release()->managed_, &object) != 0)
        throw nb::python_error();
      return nb::steal(static_cast<PyObject*>(object));
    }
    const Tensor& tensor = block->managed_.tensor;
    const nb::capsule owner(block.release(), destroy);
    return library.description.attr("adopt")(nb::ndarray<nb::array_api>(
        tensor.data, tensor.ndim, reinterpret_cast<const std::size_t*>(tensor.shape), owner,
        tensor.strides, tensor.dtype, tensor.device.device_type, tensor.device.device_id));
  }

 private:
  static constexpr std::size_t kAlignment = 64;

  static void destroy(void* block) noexcept { delete static_cast<HostBlock*>(block); }

  Dims sizes_;
  Dims strides_;
  std::unique_ptr<std::byte[]> storage_;
  ManagedTensor managed_;
};

struct Result : Array {
  std::unique_ptr<HostBlock> block;
  bool needs_finish = false;
  /// If it was allocated with its dimensions in another order: where each of them went.
  std::optional<Dims> places;

  /// Once the elements are written, or queued.
  nb::object publish() {
    nb::object array = block ? HostBlock::hand_over(std::move(block), *library) : std::move(object);
    if (needs_finish) array = library->description.attr("finish")(array, rank() == 0);
    return places ? library->description.attr("permute")(array, tuple_of(*places)) : array;
  }
};

/// One of the named tuples of gemcut/_results.py, made without its constructor, which is Python.
template <class... Results>
nb::object publish_as(nb::handle type, Results&... results) {
  static const auto make = reinterpret_cast<newfunc>(PyType_GetSlot(&PyTuple_Type, Py_tp_new));
  const nb::tuple arguments = nb::make_tuple(nb::make_tuple(results.publish()...));
  PyObject* const tuple =
      make(reinterpret_cast<PyTypeObject*>(type.ptr()), arguments.ptr(), nullptr);
  if (tuple == nullptr) throw nb::python_error();
  return nb::steal(tuple);
}

inline nb::handle result_type(const char* name) {
  return nb::object(nb::module_::import_("gemcut._results").attr(name)).release();
}

}  // namespace gemcut::dlpack
