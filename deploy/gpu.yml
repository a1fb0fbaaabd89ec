# Gives the worker one NVIDIA GPU: docker compose -f docker-compose.yml -f deploy/gpu.yml up
services:
  worker:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
