release: onceward migrate
web: onceward web
worker: onceward worker
scheduler: onceward scheduler
