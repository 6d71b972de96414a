/*
 * s3rdmafs._native: the C library's buffers and batches as Python objects. _native.pyi describes
 * them. Only Buffer is public.
 *
 * Ownership: a batch holds the memory of each read until the library has let go of it, so no
 *            exception can free memory that a transfer still writes to.
 * Threading: only one thread at a time may use a batch.
 * Blocking:  whatever may block or take long releases the GIL.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "s3rdmafs.h"

#define COMPLETIONS_MAX 64
#define DIMENSIONS_MAX 64

#define WITHOUT_GIL(statement)                                                                     \
	do {                                                                                       \
		PyThreadState *thread = PyEval_SaveThread();                                       \
		statement;                                                                         \
		PyEval_RestoreThread(thread);                                                      \
	} while (0)

struct buffer_object {
	PyObject base;
	void *data; /* NULL if @size is 0 */
	Py_ssize_t size;
};

struct batch_object {
	PyObject base;
	struct s3rdmafs_batch *batch; /* NULL once closed */

	/*
	 * A dict with a pair for each read in flight: the caller's tag, and a memoryview that
	 * nobody else can release. Its keys are the library's tags.
	 */
	PyObject *reads;
	uint64_t next_key;
};

struct gather_dimension {
	Py_ssize_t count, stride;
};

static void free_object(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	PyObject_Free(self);
	Py_DECREF((PyObject *)type);
}

static PyObject *buffer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "size", NULL };
	struct buffer_object *buffer;
	Py_ssize_t size;
	int ret = 0;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "n:Buffer", names, &size))
		return NULL;
	if (size < 0)
		return PyErr_Format(PyExc_ValueError, "the size of a buffer cannot be %zd", size);
	buffer = (struct buffer_object *)PyType_GenericAlloc(type, 0);
	if (!buffer)
		return NULL;
	buffer->size = size;
	if (size)
		WITHOUT_GIL(ret = s3rdmafs_alloc(size, &buffer->data));
	if (!ret)
		return &buffer->base;
	Py_DECREF(&buffer->base);
	return PyErr_Format(PyExc_MemoryError, "cannot allocate a buffer of %zd bytes", size);
}

static void buffer_dealloc(struct buffer_object *buffer)
{
	WITHOUT_GIL(s3rdmafs_free(buffer->data));
	free_object(&buffer->base);
}

static int buffer_get_view(struct buffer_object *buffer, Py_buffer *view, int flags)
{
	static char nothing;

	return PyBuffer_FillInfo(view, &buffer->base, buffer->data ?: &nothing, buffer->size, false,
				 flags);
}

static Py_ssize_t buffer_length(struct buffer_object *buffer)
{
	return buffer->size;
}

static PyObject *buffer_get_item(PyObject *self, PyObject *key)
{
	PyObject *view = PyMemoryView_FromObject(self);
	PyObject *item = view ? PyObject_GetItem(view, key) : NULL;

	Py_XDECREF(view);
	return item;
}

static int buffer_set_item(PyObject *self, PyObject *key, PyObject *value)
{
	PyObject *view = PyMemoryView_FromObject(self);
	int ret;

	if (!view)
		return -1;
	ret = value ? PyObject_SetItem(view, key, value) : PyObject_DelItem(view, key);
	Py_DECREF(view);
	return ret;
}

static PyObject *buffer_repr(struct buffer_object *buffer)
{
	return PyUnicode_FromFormat("s3rdmafs.Buffer(%zd)", buffer->size);
}

static PyObject *buffer_generation(struct buffer_object *buffer, void *unused)
{
	uint64_t generation;

	WITHOUT_GIL(generation = s3rdmafs_generation(buffer->data));
	return PyLong_FromUnsignedLongLong(generation);
}

static PyGetSetDef buffer_properties[] = {
	{ .name = "generation",
	  .get = (getter)buffer_generation,
	  .doc = "How often pages have been replaced, as they are after a failed RDMA transfer.\n\n"
		 "If you have registered the buffer with a device, do so again when this "
		 "changes." },
	{ 0 },
};

static PyType_Slot buffer_slots[] = {
	{ Py_tp_doc,
	  "Buffer(size)\n--\n\n"
	  "Zeroed memory that a mount can read into directly. A slice of it is a memoryview.\n\n"
	  "The memory lives as long as the buffer or any view of it. Reuse buffers: the first\n"
	  "read into a page is slow. A child of fork() shares it until the child reads into it." },
	{ Py_tp_new, buffer_new },
	{ Py_tp_dealloc, buffer_dealloc },
	{ Py_tp_repr, buffer_repr },
	{ Py_tp_getset, buffer_properties },
	{ Py_bf_getbuffer, buffer_get_view },
	{ Py_mp_length, buffer_length },
	{ Py_mp_subscript, buffer_get_item },
	{ Py_mp_ass_subscript, buffer_set_item },
	{ 0 },
};

static PyType_Spec buffer_spec = { .name = "s3rdmafs.Buffer",
				   .basicsize = sizeof(struct buffer_object),
				   .flags = Py_TPFLAGS_DEFAULT,
				   .slots = buffer_slots };

static PyObject *batch_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	struct batch_object *self = (struct batch_object *)PyType_GenericAlloc(type, 0);

	if (!self)
		return NULL;
	self->reads = PyDict_New();
	if (self->reads && !s3rdmafs_batch_create(&self->batch))
		return &self->base;
	Py_DECREF(&self->base);
	return PyErr_NoMemory();
}

static void end_reads(struct batch_object *self)
{
	WITHOUT_GIL(s3rdmafs_batch_destroy(self->batch));
	self->batch = NULL;
	Py_CLEAR(self->reads);
}

static void batch_dealloc(struct batch_object *self)
{
	end_reads(self);
	free_object(&self->base);
}

static PyObject *batch_enter(PyObject *self, PyObject *unused)
{
	Py_INCREF(self);
	return self;
}

static PyObject *batch_exit(struct batch_object *self, PyObject *unused)
{
	end_reads(self);
	Py_RETURN_NONE;
}

static bool check_open(const struct batch_object *self)
{
	if (!self->batch)
		PyErr_SetString(PyExc_ValueError, "the batch is closed");
	return self->batch;
}

/* Keep the memory of @destination where it is, until the read with this @key has completed. */
static int hold_read(struct batch_object *self, uint64_t key, PyObject *tag, PyObject *destination)
{
	PyObject *read = Py_BuildValue("ON", tag, PyMemoryView_FromObject(destination));
	PyObject *number = read ? PyLong_FromUnsignedLongLong(key) : NULL;
	int ret = number ? PyDict_SetItem(self->reads, number, read) : -1;

	Py_XDECREF(number);
	Py_XDECREF(read);
	return ret;
}

/* Forget a read that has completed. Return: the pair of its tag and its result. */
static PyObject *finish_read(struct batch_object *self, const struct s3rdmafs_completion *done)
{
	PyObject *number = PyLong_FromUnsignedLongLong(done->tag), *pair;

	if (!number)
		return NULL;
	pair = Py_BuildValue("OL", PyTuple_GetItem(PyDict_GetItem(self->reads, number), 0),
			     (long long)done->result);
	if (pair && PyDict_DelItem(self->reads, number))
		Py_CLEAR(pair);
	Py_DECREF(number);
	return pair;
}

static PyObject *batch_add(struct batch_object *self, PyObject *args)
{
	uint64_t key = self->next_key++;
	long long offset;
	Py_buffer view;
	PyObject *tag;
	int fd, ret;

	if (!check_open(self) || !PyArg_ParseTuple(args, "iw*LO", &fd, &view, &offset, &tag))
		return NULL;
	ret = hold_read(self, key, tag, view.obj);
	if (!ret)
		WITHOUT_GIL(
			ret = s3rdmafs_batch_add(self->batch, fd, view.buf, view.len, offset, key));
	PyBuffer_Release(&view);
	if (ret)
		return PyErr_Occurred() ? NULL : PyErr_NoMemory();
	Py_RETURN_NONE;
}

static PyObject *batch_wait(struct batch_object *self, PyObject *args)
{
	struct s3rdmafs_completion done[COMPLETIONS_MAX];
	PyObject *list;
	unsigned count;
	int timeout_ms;

	if (!check_open(self) || !PyArg_ParseTuple(args, "i", &timeout_ms))
		return NULL;
	WITHOUT_GIL(count = s3rdmafs_batch_wait(self->batch, done, COMPLETIONS_MAX, timeout_ms));
	list = PyList_New(count);
	for (unsigned i = 0; list && i < count; i++) {
		PyObject *pair = finish_read(self, &done[i]);

		if (!pair || PyList_SetItem(list, i, pair))
			Py_CLEAR(list);
	}
	return list;
}

static Py_ssize_t batch_length(struct batch_object *self)
{
	return self->reads ? PyDict_Size(self->reads) : 0;
}

static PyMethodDef batch_methods[] = {
	{ "__enter__", batch_enter, METH_NOARGS, NULL },
	{ "__exit__", (PyCFunction)batch_exit, METH_VARARGS, NULL },
	{ "add", (PyCFunction)batch_add, METH_VARARGS, NULL },
	{ "wait", (PyCFunction)batch_wait, METH_VARARGS, NULL },
	{ 0 },
};

static PyType_Slot batch_slots[] = {
	{ Py_tp_new, batch_new },
	{ Py_tp_dealloc, batch_dealloc },
	{ Py_tp_methods, batch_methods },
	{ Py_mp_length, batch_length },
	{ 0 },
};

static PyType_Spec batch_spec = { .name = "s3rdmafs._native.Batch",
				  .basicsize = sizeof(struct batch_object),
				  .flags = Py_TPFLAGS_DEFAULT,
				  .slots = batch_slots };

static PyObject *address(PyObject *module, PyObject *memory)
{
	PyObject *number;
	Py_buffer view;

	if (PyObject_GetBuffer(memory, &view, PyBUF_SIMPLE))
		return NULL;
	number = PyLong_FromVoidPtr(view.buf);
	PyBuffer_Release(&view);
	return number;
}

/*
 * Convert a tuple of (count, stride) pairs, and check that the runs which they describe lie within
 * @source_len bytes and add up to @destination_len. Return: the number of pairs, or -1.
 */
static int parse_dimensions(PyObject *pairs, Py_ssize_t run, Py_ssize_t source_len,
			    Py_ssize_t destination_len, struct gather_dimension *out)
{
	Py_ssize_t depth = PyTuple_Size(pairs), span = run, total = run, reach;
	bool valid = run > 0 && depth <= DIMENSIONS_MAX;

	for (Py_ssize_t i = 0; valid && i < depth; i++) {
		if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "nn", &out[i].count,
				      &out[i].stride))
			return -1;
		valid = out[i].count > 0 && out[i].stride > 0 &&
			!__builtin_mul_overflow(out[i].count - 1, out[i].stride, &reach) &&
			!__builtin_add_overflow(span, reach, &span) &&
			!__builtin_mul_overflow(total, out[i].count, &total);
	}
	if (valid && span <= source_len && total == destination_len)
		return (int)depth;
	PyErr_SetString(PyExc_ValueError, "the runs do not fit the memory");
	return -1;
}

/* Return: the end of what was written to @to. */
static char *copy_runs(char *to, const char *from, size_t run,
		       const struct gather_dimension *dimensions, int depth)
{
	if (!depth)
		return (char *)memmove(to, from, run) + run;
	for (Py_ssize_t i = 0; i < dimensions->count; i++)
		to = copy_runs(to, from + i * dimensions->stride, run, dimensions + 1, depth - 1);
	return to;
}

static PyObject *gather(PyObject *module, PyObject *args)
{
	struct gather_dimension dimensions[DIMENSIONS_MAX];
	Py_buffer to, from;
	PyObject *pairs;
	Py_ssize_t run;
	int depth;

	if (!PyArg_ParseTuple(args, "w*y*nO!", &to, &from, &run, &PyTuple_Type, &pairs))
		return NULL;
	depth = parse_dimensions(pairs, run, from.len, to.len, dimensions);
	if (depth >= 0)
		WITHOUT_GIL(copy_runs(to.buf, from.buf, run, dimensions, depth));
	PyBuffer_Release(&to);
	PyBuffer_Release(&from);
	if (depth < 0)
		return NULL;
	Py_RETURN_NONE;
}

static int add_type(PyObject *module, const char *name, PyType_Spec *spec)
{
	PyObject *type = PyType_FromSpec(spec);
	int ret = type ? PyObject_SetAttrString(module, name, type) : -1;

	Py_XDECREF(type);
	return ret;
}

static int add_types(PyObject *module)
{
	return add_type(module, "Buffer", &buffer_spec) ?: add_type(module, "Batch", &batch_spec);
}

static PyMethodDef module_functions[] = {
	{ "address", address, METH_O, NULL },
	{ "gather", gather, METH_VARARGS, NULL },
	{ 0 },
};

static PyModuleDef_Slot module_slots[] = {
	{ Py_mod_exec, add_types },
	{ 0 },
};

static PyModuleDef module_definition = { .m_base = PyModuleDef_HEAD_INIT,
					 .m_name = "s3rdmafs._native",
					 .m_methods = module_functions,
					 .m_slots = module_slots };

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	return PyModuleDef_Init(&module_definition);
}
