#include "daemon/push/parcel.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/push/encoding.h"
#include "export/pprof.h"

/* Far above PARCEL_SIZE_MAX, which only a single huge stack exceeds. */
#define INFLATED_SIZE_MAX (64 << 20)

int parcel_spool(struct spool *spool, const struct series *series, struct protobuf_view pprof,
		 struct error *error)
{
	CLEANUP(protobuf_clear) struct protobuf body = { 0 };
	AUTO_FREE char *head = NULL;
	size_t size;
	FILE *out = xchecked(open_memstream(&head, &size));

	fputs("series=", out);
	percent_encode(out, series->service);
	vec_foreach(label, &series->labels) {
		fputc('&', out);
		percent_encode(out, label->key);
		fputc('=', out);
		percent_encode(out, label->value);
	}
	fclose(out);
	gzip_compress(pprof, &body);
	return spool_add(spool, head, body.bytes.items, body.bytes.count, error);
}

static void read_series(char *rest, struct series *series)
{
	series->service = text_escape(percent_decode(strsep(&rest, "&")));
	while (rest) {
		char *value = strsep(&rest, "&"), *key = strsep(&value, "=");

		series_add(series, percent_decode(key), value ? percent_decode(value) : "");
	}
}

/* The spool's first format had the query of Pyroscope's /ingest: "...&name=SERVICE{KEY=VALUE,}". */
static void read_ingest_name(char *rest, struct series *series)
{
	percent_decode(rest);
	series->service = text_escape(strsep(&rest, "{"));
	while (rest) {
		char *value = strsep(&rest, ",}"), *key = strsep(&value, "=");

		series_add(series, key, value ?: "");
	}
}

static bool unpack(struct parcel *parcel)
{
	const struct protobuf_view body = { (const uint8_t *)parcel->file.body,
					    parcel->file.body_size };
	char *head = parcel->file.head, *name = strstr(head, "&name=");

	if (text_after(head, "series="))
		read_series(head + strlen("series="), &parcel->series);
	else if (name)
		read_ingest_name(name + strlen("&name="), &parcel->series);
	return parcel->series.service && gzip_inflate(body, INFLATED_SIZE_MAX, &parcel->inflated) &&
	       pprof_read(protobuf_view(&parcel->inflated), &parcel->pprof);
}

int parcel_borrow(struct spool *spool, struct parcel *parcel)
{
	struct parcel read = { 0 };
	int r = spool_borrow(spool, &read.file);

	if (r <= 0)
		return r;
	if (!unpack(&read)) {
		parcel_clear(&read);
		return -EBADMSG;
	}
	*parcel = read;
	return 1;
}

void parcel_clear(struct parcel *parcel)
{
	free(TAKE(parcel->file.head));
	series_clear(&parcel->series);
	protobuf_clear(&parcel->inflated);
	pprof_parts_clear(&parcel->pprof);
}

bool parcel_is_wall(const struct parcel *parcel)
{
	return pprof_type_is(&parcel->pprof, parcel->pprof.period_type, PPROF_WALL_TYPE);
}

bool parcel_is_space(const struct parcel *parcel)
{
	return pprof_type_is(&parcel->pprof, parcel->pprof.period_type, PPROF_SPACE_TYPE);
}
